package symbol

import (
	"cmp"
	"context"
	"encoding/json"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// UnknownPackage is the Function.Package of library code whose package has no name that can be found.
const UnknownPackage = "third-party"

// manifestBudget bounds reading package.json files through a target that may be too busy to answer.
const manifestBudget = 3 * time.Second

var (
	// storeFolder is where pnpm, Bun, Deno and Yarn's zip files keep one version of a package:
	// .pnpm/axios@1.15.1_debug@4.3.0/node_modules/ or cache/axios-npm-1.15.1-9a1f3c2d4e-10c0.zip/node_modules/.
	storeFolder = regexp.MustCompile(`/([^/]+?)(?:@|-npm-)(\d+\.\d+\.\d+(?:-[a-z]+\.[\d.]+)?)[^/]*/node_modules/$`)
	// cdnPath is how unpkg, jsDelivr and esm.sh name a package.
	cdnPath = regexp.MustCompile(`/((?:@[\w.-]+/)?[\w.-]+@\d+\.\d+\.\d+[\w.-]*)(?:/|$)`)
	// sharedChunk is a file of Vite's that several packages use. Its name ends in a hash.
	sharedChunk      = regexp.MustCompile(`-[\w-]*[A-Z][\w-]*$`)
	plausibleName    = regexp.MustCompile(`^(@[\w.-]{1,100}/)?[\w.-]{1,100}$`)
	plausibleVersion = regexp.MustCompile(`^\d[\w.+-]{0,63}$`)
)

// devServerModules are the paths under which Vite serves its own code to a page.
var devServerModules = map[string]string{"/@vite/client": "vite", "/@vite/env": "vite", "/@react-refresh": "react-refresh"}

// PackageOfURL names the package that a script is in, with its version if the path has that. It is
// empty for a script that is no library. It reads nothing; Resolve also reads package.json.
func PackageOfURL(url string) string { return packageInPath(locate(url)) }

// PathInPackage shortens a library function's file to start at its package, as in axios@1.15.1/lib/http.js.
// It leaves any other function's file as it is.
func PathInPackage(f Function) string {
	_, name, file, ok := splitPackage(f.File)
	isToolCache := strings.HasPrefix(name, ".")
	if !ok || isToolCache || f.Package == "" {
		return f.File
	}
	return f.Package + "/" + file
}

func packageInPath(at location) string {
	folder, name, file, ok := splitPackage(at.path)
	switch {
	case ok && strings.HasPrefix(name, "."):
		return cachedPackage(file)
	case ok:
		return withVersion(name, storedVersion(strings.TrimSuffix(folder, name), name))
	case !at.isWeb():
		return ""
	}
	if match := cdnPath.FindStringSubmatch(at.path); match != nil {
		return match[1]
	}
	return devServerModules[at.path]
}

// cachedPackage names a file in a tool's cache. Vite keeps @scope/name/part as deps/@scope_name_part.js.
func cachedPackage(file string) string {
	name := strings.TrimSuffix(path.Base(file), path.Ext(file))
	isViteEntry := strings.HasPrefix(file, "deps") && !sharedChunk.MatchString(name)
	if !isViteEntry {
		return UnknownPackage
	}
	if strings.HasPrefix(name, "@") {
		name = strings.Replace(name, "_", "/", 1)
	}
	name, _, _ = strings.Cut(name, "_")
	return name
}

// storedVersion reads a package's version from the name of the store's folder above it. That folder
// also holds links to the package's dependencies, so its name must be the package's.
func storedVersion(above, name string) string {
	match := storeFolder.FindStringSubmatch("/" + above)
	if match == nil {
		return ""
	}
	// pnpm writes a scope's slash as a plus, and Yarn as a hyphen.
	flat := strings.NewReplacer("/", "-", "+", "-")
	if flat.Replace(match[1]) != flat.Replace(name) {
		return ""
	}
	return match[2]
}

func withVersion(name, version string) string {
	if version == "" {
		return name
	}
	return name + "@" + version
}

// A packageFinder gives each file its Function.Package.
type packageFinder struct {
	// root is the user's project, which may hold the packages that a bundle was built from.
	root string
	// manifests holds the name@version that was read from each package.json, and "" where that failed.
	manifests map[location]string
}

func (p *packageFinder) packageOf(ctx context.Context, f *file) string {
	name := packageInPath(f.at)
	if name == "" && f.ignored {
		return UnknownPackage
	}
	hasVersion := strings.LastIndex(name, "@") > 0
	if name == "" || name == UnknownPackage || hasVersion {
		return name
	}
	return cmp.Or(p.installedAs(ctx, f, name), name)
}

// installedAs gives name@version, or "". It trusts a package.json only beside the text that ran: an installed package may be newer than a bundle.
func (p *packageFinder) installedAs(ctx context.Context, f *file, name string) string {
	disk := cmp.Or(f.disk, p.installedCopy(f))
	if disk != "" {
		return p.readManifest(ctx, reader{local: true}, manifestAbove(locate(disk), name), name)
	}
	if f.installed != nil {
		return p.readManifest(ctx, *f.installed, manifestAbove(f.at, name), name)
	}
	return ""
}

// installedCopy finds a library's file in the project's node_modules, if it has the same text there.
func (p *packageFinder) installedCopy(f *file) string {
	at := strings.Index("/"+f.at.path, "/"+libraries+"/")
	if at < 0 || f.text == "" {
		return ""
	}
	disk := filepath.Join(p.root, filepath.FromSlash(f.at.path[at:]))
	if !holds(disk, f.text) {
		return ""
	}
	return disk
}

// manifestAbove is where a package's package.json is, given one of its files or its copy in a tool's cache.
func manifestAbove(file location, name string) location {
	folder, _, _, ok := splitPackage(file.path)
	if !ok {
		return location{}
	}
	installed := folder[:strings.LastIndex(folder, libraries+"/")] + libraries
	return location{origin: file.origin, path: path.Join(installed, name, "package.json")}
}

func (p *packageFinder) readManifest(ctx context.Context, from reader, at location, name string) string {
	if found, known := p.manifests[at]; known {
		return found
	}
	p.manifests[at] = ""
	if ctx.Err() != nil {
		from.fetch = nil
	}
	data, err := from.read(ctx, at)
	if err != nil {
		return ""
	}
	var manifest struct{ Name, Version string }
	if json.Unmarshal(data, &manifest) == nil && plausibleVersion.MatchString(manifest.Version) {
		// A package that was installed under an alias is known, in its issues and its releases, by its own name.
		if plausibleName.MatchString(manifest.Name) {
			name = manifest.Name
		}
		p.manifests[at] = withVersion(name, manifest.Version)
	}
	return p.manifests[at]
}

// findPackages sets the package of every file that a function is in.
func findPackages(ctx context.Context, units []*unit, root string) {
	ctx, cancel := context.WithTimeout(ctx, manifestBudget)
	defer cancel()
	finder := packageFinder{root: root, manifests: map[location]string{}}
	seen := map[*file]bool{}
	for _, u := range units {
		for _, s := range u.sites {
			if !seen[s.file] {
				seen[s.file] = true
				s.file.pkg = finder.packageOf(ctx, s.file)
			}
		}
	}
}
