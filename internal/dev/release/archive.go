package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"

	"github.com/spf13/cobra/doc"

	"github.com/heapspy/heapspy/internal/cli"
)

// pack builds heapspy for one platform, and packs it with all that goes with it.
func pack(version, system, arch string) (extension string, archive []byte, err error) {
	stage, err := os.MkdirTemp("", "heapspy-release-")
	if err != nil {
		return "", nil, err
	}
	defer func() { _ = os.RemoveAll(stage) }()
	linking := "-ldflags=-s -w -X github.com/heapspy/heapspy/internal/cli.release=" + version
	if _, err := goFor(system, arch, "build", "-trimpath", linking, "-o", stage, product); err != nil {
		return "", nil, err
	}
	notices, err := licenceNotices(system, arch)
	if err = errors.Join(err, os.WriteFile(filepath.Join(stage, "THIRD_PARTY_LICENSES.txt"), notices, 0o644), stageManual(stage, version)); err != nil {
		return "", nil, err
	}

	var packed bytes.Buffer
	if system == "windows" {
		zipper := zip.NewWriter(&packed)
		err = errors.Join(zipper.AddFS(os.DirFS(stage)), zipper.Close())
		return ".zip", packed.Bytes(), err
	}
	zipper := gzip.NewWriter(&packed)
	tarrer := tar.NewWriter(zipper)
	err = errors.Join(tarrer.AddFS(os.DirFS(stage)), tarrer.Close(), zipper.Close())
	return ".tar.gz", packed.Bytes(), err
}

// stageManual adds the README, the docs, the man pages and the shell completions.
func stageManual(stage, version string) error {
	root, in := cli.Root(), func(name string) string { return filepath.Join(stage, name) }
	readme, err := os.ReadFile("README.md")
	return errors.Join(err,
		os.WriteFile(in("README.md"), readme, 0o644),
		os.CopyFS(in("docs"), os.DirFS("docs")),
		os.CopyFS(in("deploy"), os.DirFS("deploy")),
		os.MkdirAll(in("man/man1"), 0o755),
		os.Mkdir(in("completions"), 0o755),
		root.GenBashCompletionFileV2(in("completions/heapspy.bash"), true),
		root.GenZshCompletionFile(in("completions/_heapspy")),
		root.GenFishCompletionFile(in("completions/heapspy.fish"), true),
		root.GenPowerShellCompletionFileWithDesc(in("completions/heapspy.ps1")),
		doc.GenManTree(asMarkdown(root), &doc.GenManHeader{Section: "1", Source: "heapspy " + version, Manual: "heapspy manual"}, in("man/man1")),
	)
}
