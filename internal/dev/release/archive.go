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

// build puts a platform's binary, and the notices that must go with it, into a folder.
func build(folder, version string, p platform) error {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	linking := "-ldflags=-s -w -X github.com/heapspy/heapspy/internal/cli.release=" + version
	if _, err := goFor(p.system, p.arch, "build", "-trimpath", linking, "-o", folder, product); err != nil {
		return err
	}
	notices, err := licenceNotices(p.system, p.arch)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(folder, "THIRD_PARTY_LICENSES.txt"), notices, 0o644)
}

// writeArchive packs a folder as a .zip or a gzipped tar, as the path's ending says.
func writeArchive(path, folder string) error {
	var packed bytes.Buffer
	var err error
	if filepath.Ext(path) == ".zip" {
		zipper := zip.NewWriter(&packed)
		err = errors.Join(zipper.AddFS(os.DirFS(folder)), zipper.Close())
	} else {
		zipper := gzip.NewWriter(&packed)
		tarrer := tar.NewWriter(zipper)
		err = errors.Join(tarrer.AddFS(os.DirFS(folder)), tarrer.Close(), zipper.Close())
	}
	if err != nil {
		return err
	}
	return os.WriteFile(path, packed.Bytes(), 0o666)
}

// stageManual adds the README, the docs, the man pages and the shell completions.
func stageManual(stage, version string) error {
	root := cli.Root()
	in := func(name string) string { return filepath.Join(stage, name) }
	return errors.Join(
		copyFile(in("README.md"), "README.md"),
		copyFile(in("CHANGELOG.md"), "CHANGELOG.md"),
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

func copyFile(to, from string) error {
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return os.WriteFile(to, content, 0o644)
}
