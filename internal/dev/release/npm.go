package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
)

// npmNames has the words that Node uses for a system or a processor, where they differ from Go's.
var npmNames = map[string]string{"windows": "win32", "amd64": "x64"}

func npmName(goName string) string {
	if name, ok := npmNames[goName]; ok {
		return name
	}
	return goName
}

// npmPlatform is Node's process.platform and process.arch, by which the launcher finds its binary.
func (p platform) npmPlatform() string { return npmName(p.system) + "-" + npmName(p.arch) }

func (p platform) npmPackage() string { return "@heapspy/" + p.npmPlatform() }

// packBinary writes the package that holds one platform's binary. npm installs only the one that fits.
func (r *release) packBinary(p platform, built string) error {
	return r.packNPM("heapspy-"+p.npmPlatform(), built, map[string]any{
		"name":        p.npmPackage(),
		"description": "The binary of heapspy for " + p.npmPlatform(),
		"os":          []string{npmName(p.system)},
		"cpu":         []string{npmName(p.arch)},
		// Yarn would otherwise leave the binary in a zip file, where it cannot run.
		"preferUnplugged": true,
	})
}

// packLauncher writes the package that people install: the folder npm, with the manual.
func (r *release) packLauncher() error {
	source := filepath.Join(r.stage, "launcher")
	if err := os.CopyFS(source, os.DirFS("npm")); err != nil {
		return err
	}
	if err := os.CopyFS(filepath.Join(source, "docs"), os.DirFS("docs")); err != nil {
		return err
	}
	text, err := os.ReadFile(filepath.Join(source, "package.json"))
	if err != nil {
		return err
	}
	var manifest map[string]any
	if err := json.Unmarshal(text, &manifest); err != nil {
		return err
	}
	binaries := map[string]string{}
	for _, p := range r.platforms {
		binaries[p.npmPackage()] = r.version
	}
	manifest["optionalDependencies"] = binaries
	return r.packNPM("heapspy", source, manifest)
}

// packNPM writes a folder and its manifest as npm pack would.
func (r *release) packNPM(name, source string, manifest map[string]any) error {
	stage := filepath.Join(r.stage, "npm-"+name)
	if err := os.CopyFS(filepath.Join(stage, "package"), os.DirFS(source)); err != nil {
		return err
	}
	manifest["version"] = r.version
	text, err := json.MarshalIndent(manifest, "", "  ")
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(stage, "package", "package.json"), text, 0o644); err != nil {
		return err
	}
	return r.write(fmt.Sprintf("npm/%s-%s.tgz", name, r.version), stage)
}
