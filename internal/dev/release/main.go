// Command release builds heapspy's archives and npm packages:
//
//	go run ./internal/dev/release VERSION FOLDER [OS/ARCH...]
//
// Its tests hold the command line, the Go API and the reference to what was released.
package main

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

var allPlatforms = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64", "windows/arm64"}

const product = "github.com/heapspy/heapspy/cmd/heapspy"

type platform struct{ system, arch string }

// release is one run of this command.
type release struct {
	version   string
	platforms []platform
	// folder takes the results, and stage is for the files on their way there.
	folder, stage string
	checksums     bytes.Buffer
}

func main() {
	log.SetFlags(0)
	if len(os.Args) < 3 {
		log.Fatal("usage: release VERSION FOLDER [OS/ARCH...]")
	}
	r := &release{version: os.Args[1], folder: os.Args[2]}
	names := os.Args[3:]
	if len(names) == 0 {
		names = allPlatforms
	}
	for _, name := range names {
		system, arch, _ := strings.Cut(name, "/")
		r.platforms = append(r.platforms, platform{system, arch})
	}
	if err := r.run(); err != nil {
		log.Fatal(err)
	}
}

func (r *release) run() error {
	stage, err := os.MkdirTemp("", "heapspy-release-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(stage) }()
	r.stage = stage
	if err := os.MkdirAll(filepath.Join(r.folder, "npm"), 0o777); err != nil {
		return err
	}
	for _, p := range r.platforms {
		if err := r.packPlatform(p); err != nil {
			return fmt.Errorf("%s/%s: %w", p.system, p.arch, err)
		}
	}
	if err := r.packLauncher(); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(r.folder, "checksums.txt"), r.checksums.Bytes(), 0o666)
}

// packPlatform writes one platform's npm package and its archive.
func (r *release) packPlatform(p platform) error {
	name := fmt.Sprintf("heapspy_%s_%s_%s", r.version, p.system, p.arch)
	built := filepath.Join(r.stage, name)
	if err := build(built, r.version, p); err != nil {
		return err
	}
	if err := r.packBinary(p, built); err != nil {
		return err
	}
	if err := stageManual(built, r.version); err != nil {
		return err
	}
	if p.system == "windows" {
		return r.write(name+".zip", built)
	}
	return r.write(name+".tar.gz", built)
}

// write packs a folder into one of the release's files, and notes its checksum.
func (r *release) write(name, source string) error {
	path := filepath.Join(r.folder, name)
	if err := writeArchive(path, source); err != nil {
		return err
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	fmt.Fprintf(&r.checksums, "%x  %s\n", sha256.Sum256(content), name)
	log.Print(path)
	return nil
}

// goFor runs the go command for a platform, and returns its output.
func goFor(system, arch string, args ...string) (string, error) {
	cmd := exec.Command("go", args...)
	cmd.Env = append(os.Environ(), "GOOS="+system, "GOARCH="+arch, "CGO_ENABLED=0")
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	return strings.TrimSpace(string(output)), err
}
