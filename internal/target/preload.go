package target

import (
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heapspy/heapspy/internal/outfile"
	"github.com/heapspy/heapspy/internal/symbol"
	"github.com/heapspy/heapspy/internal/target/nodeproc"
)

//go:embed preload.js
var preloadScript string

// noInlining are the V8 flags that keep a small hot function in the stacks.
var noInlining = []string{"--no-turbo-inlining", "--no-maglev-inlining"}

// unlistedInspector keeps the inspector's URL, which is its only password, out of /json/list, where any local
// user could read it. Node's parser drops the quotes. Without them, node --test and cluster would find
// "--inspect" in NODE_OPTIONS, and behave as under a debugger.
const unlistedInspector = `--"inspect-publish-uid"=stderr`

// preloadSettings reach the preload through HEAPSPY_LAUNCH.
type preloadSettings struct {
	Folder string   `json:"folder"`
	PID    int      `json:"pid"`
	Flags  []string `json:"flags"`
}

// withPreload returns a command and NODE_OPTIONS under which each Node process loads the preload first.
func withPreload(command []string, userOptions, preload, folder string) (args []string, nodeOptions string, err error) {
	flags := nodeproc.Flags(userOptions + " " + strings.Join(command, " "))
	if flags.WaitsForDebugger() {
		return nil, "", errors.New("the command would wait for a debugger before heapspy can reach it; " +
			"drop --inspect-brk or --inspect-wait, since heapspy records from the first line anyway")
	}
	// A task of Deno's may well start Node.
	if nodeproc.IsDeno(command[0]) && !slices.Contains(command, "task") {
		return nil, "", fmt.Errorf("cannot attach to %s: %w", command[0], nodeproc.ErrDeno)
	}
	if flags.ForbidsInspector() {
		return nil, "", fmt.Errorf("cannot attach to %s: %w", command[0], nodeproc.ErrPermissionModel)
	}
	// It comes first, so that the user's own preloads are recorded too.
	options := []string{"--require", quoteOption(preload), userOptions}
	if !flags.Inspects() {
		options = append(options, unlistedInspector)
	}
	// Node refuses this flag unless the permission model is on, so it goes where that is switched on.
	mayOffer := "--allow-fs-write=" + filepath.Join(folder, "*")
	if at := slices.Index(command, "--permission"); at >= 0 {
		command = slices.Insert(slices.Clone(command), at+1, mayOffer)
	} else if nodeproc.Flags(userOptions).UsesPermissions() {
		options = append(options, quoteOption(mayOffer))
	}
	return command, strings.Join(options, " "), nil
}

func quoteOption(option string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(option) + `"`
}

// installPreload puts the preload where it stays: Node does not start without it, and a descendant
// of the command may start one long after heapspy has ended.
func installPreload() (string, error) {
	folder, err := cacheFolder()
	if err != nil {
		// A container often has no home to write to.
		folder, err = os.MkdirTemp("", symbol.PreloadPrefix)
	}
	if err != nil {
		return "", err
	}
	path := filepath.Join(folder, fmt.Sprintf("%s%.6x.cjs", symbol.PreloadPrefix, sha256.Sum256([]byte(preloadScript))))
	if present, _ := os.ReadFile(path); string(present) == preloadScript {
		return path, nil
	}
	dest, err := outfile.Choose(path, "")
	if err != nil {
		return "", err
	}
	err = dest.Write(func(w io.Writer) error {
		_, err := io.WriteString(w, preloadScript)
		return err
	})
	if err != nil {
		return "", err
	}
	// A descendant may run as another user.
	return path, os.Chmod(path, 0o644)
}

func cacheFolder() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	folder := filepath.Join(cache, "heapspy")
	return folder, os.MkdirAll(folder, 0o755)
}
