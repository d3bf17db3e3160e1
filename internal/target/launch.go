package target

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/heapspy/heapspy/internal/outfile"
	"github.com/heapspy/heapspy/internal/target/scripts"
)

//go:embed preload.js
var preloadScript string

const (
	// offerPoll is how often the folder is checked for new processes. It adds to each one's start.
	// Once none has come for busyOffers, idleOfferPoll spares heapspy's own CPU.
	offerPoll, idleOfferPoll = 5 * time.Millisecond, 40 * time.Millisecond
	busyOffers               = 3 * time.Second
	// grace is how long a command or a browser has to end by itself before it is killed.
	grace = 5 * time.Second
)

var (
	inspectFlag = regexp.MustCompile(`(^|\s)--inspect(-brk|-wait)?(=|\s|$)`)
	waitingFlag = regexp.MustCompile(`(^|\s)--inspect-(brk|wait)\b`)
	// noInlining are the V8 flags that keep a small hot function in the stacks.
	noInlining = []string{"--no-turbo-inlining", "--no-maglev-inlining"}
)

// ExitError is the failure to attach to a command that ended with a status of its own.
type ExitError struct {
	error
	Status int
}

// ExitStatus returns the launched command's status, or 128 plus the signal that ended it. ok is
// false while it runs, and if heapspy ended it.
func (t *Target) ExitStatus() (status int, ok bool) {
	if t.command == nil {
		return 0, false
	}
	return t.command.status()
}

func (t *Target) launch(ctx context.Context) error {
	folder, err := os.MkdirTemp("", "heapspy-")
	if err != nil {
		return fmt.Errorf("cannot make a temporary folder: %w; set TMPDIR to a writable one", err)
	}
	environment, err := t.launchEnvironment(folder)
	if err != nil {
		_ = os.RemoveAll(folder)
		return err
	}
	cmd := exec.Command(t.spec.Command[0], t.spec.Command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env = os.Stdin, t.spec.Stdout, t.spec.Stderr, environment
	signals := t.catchSignals()
	if t.command, err = start(cmd, nil); err != nil {
		_ = os.RemoveAll(folder)
		return fmt.Errorf("cannot run %s: %w; check the command after --", t.spec.Command[0], errors.Unwrap(err))
	}
	t.atClose(func() {
		// Without the folder, a process that starts from now on does not wait.
		_ = os.RemoveAll(folder)
		t.command.stop(terminate)
	})
	t.spawn(func() { t.relay(signals) })
	t.spawn(func() {
		<-t.command.exited
		t.markDone()
	})
	first := make(chan error, 1)
	t.spawn(func() { t.acceptOffers(folder, first) })

	select {
	case err = <-first:
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-t.done:
		select {
		case err = <-first:
		default:
			status, _ := t.command.status()
			return &ExitError{fmt.Errorf("%s ended with status %d before any Node process could be recorded; "+
				"the command must start Node, and pass NODE_OPTIONS on to it", t.spec.Command[0], status), status}
		}
	}
	if err != nil {
		return fmt.Errorf("cannot attach to %s: %w", t.spec.Command[0], err)
	}
	return nil
}

func (t *Target) launchEnvironment(folder string) ([]string, error) {
	options := os.Getenv("NODE_OPTIONS")
	flags := options + " " + strings.Join(t.spec.Command, " ")
	if waitingFlag.MatchString(flags) {
		return nil, errors.New("the command would wait for a debugger before heapspy can reach it; " +
			"drop --inspect-brk or --inspect-wait, since heapspy records from the first line anyway")
	}
	preload, err := installPreload()
	if err != nil {
		return nil, err
	}
	// It comes first, so that the user's own preloads are recorded too.
	options = `--require "` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(preload) + `" ` + options
	if !inspectFlag.MatchString(flags) {
		options += " --inspect-publish-uid=http"
	}
	var v8Flags []string
	if t.spec.NoInline {
		v8Flags = noInlining
	}
	settings, err := json.Marshal(map[string]any{"folder": folder, "pid": os.Getpid(), "flags": v8Flags})
	return append(os.Environ(), "NODE_OPTIONS="+options, "HEAPSPY_LAUNCH="+string(settings)), err
}

// installPreload puts the preload where it stays: Node does not start without it, and a descendant
// of the command may start one long after heapspy has ended.
func installPreload() (string, error) {
	cache, err := os.UserCacheDir()
	if cache = filepath.Join(cache, "heapspy"); err != nil || os.MkdirAll(cache, 0o755) != nil {
		// A container often has no home to write to.
		if cache, err = os.MkdirTemp("", scripts.PreloadPrefix); err != nil {
			return "", err
		}
	}
	path := filepath.Join(cache, fmt.Sprintf("%s%.6x.cjs", scripts.PreloadPrefix, sha256.Sum256([]byte(preloadScript))))
	if present, _ := os.ReadFile(path); string(present) == preloadScript {
		return path, nil
	}
	dest, err := outfile.Choose(path, "")
	if err != nil {
		return "", err
	}
	return path, dest.Write(func(w io.Writer) error {
		_, err := io.WriteString(w, preloadScript)
		return err
	})
}

// acceptOffers follows each process whose preload leaves its address in the folder. The outcome for
// the first goes to first.
func (t *Target) acceptOffers(folder string, first chan<- error) {
	for every, last := offerPoll, time.Now(); pause(t.ctx, every); {
		offers, _ := os.ReadDir(folder)
		if len(offers) > 0 {
			every, last = offerPoll, time.Now()
		} else if time.Since(last) > busyOffers {
			every = idleOfferPoll
		}
		for _, offer := range slices.DeleteFunc(offers, func(e os.DirEntry) bool { return filepath.Ext(e.Name()) != ".json" }) {
			path := filepath.Join(folder, offer.Name())
			content, _ := os.ReadFile(path)
			_ = os.Remove(path)
			pid, _ := strconv.Atoi(strings.TrimSuffix(offer.Name(), ".json"))
			outcome := first
			first = nil
			t.spawn(func() {
				if err := t.acceptOffer(pid, content); outcome != nil {
					outcome <- err
				} else if err != nil {
					t.noteUnseen(fmt.Sprintf("process %d", pid), err)
				}
			})
		}
	}
}

func (t *Target) acceptOffer(pid int, content []byte) error {
	offer := struct {
		URL string
		arrival
	}{arrival: arrival{Held: true, PID: pid}}
	if err := json.Unmarshal(content, &offer); err != nil {
		return err
	}
	session, err := t.dial(t.ctx, offer.URL, "")
	if err == nil {
		_, err = t.followProcess(t.ctx, session, offer.arrival)
	}
	return err
}
