package native

import (
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"strings"

	"github.com/heapspy/heapspy/internal/target"
)

//go:embed agent.js
var agentScript string

//go:embed helper/*.node
var helpers embed.FS

// helperFiles are by Node's process.platform and process.arch.
var helperFiles = map[string]string{"linux x64": "helper/linux-amd64.node", "linux arm64": "helper/linux-arm64.node"}

// leaseSeconds is how long the helper samples on once heapspy has stopped reading it.
const leaseSeconds = 15

// refusals put the errors of Node and of the loader in plain words. The first that matches counts.
var refusals = []struct{ inError, cause string }{
	{"loading addons is disabled", "it runs with --no-addons, or under --permission without --allow-addons"},
	{"Access to this API has been restricted", "it runs under --permission, without --allow-fs-write for its temporary folder"},
	{"failed to map segment", "its temporary folder is mounted noexec; start it with TMPDIR set to a folder that is not"},
	{"Error relocating", "it runs on musl, and the helper needs glibc"},
	{"Error loading shared library", "it runs on musl, and the helper needs glibc"},
	{"mkdtemp", "it cannot write to its temporary folder; start it with TMPDIR set to one that it can"},
}

// load starts the helper in a process, under the run's id.
func load(ctx context.Context, process *target.Isolate, id string, options Options) error {
	var platform string
	if err := process.Eval(ctx, `process.platform + " " + process.arch`, &platform); err != nil {
		return err
	}
	binary, err := helpers.ReadFile(helperFiles[platform])
	if err != nil {
		return fmt.Errorf("it runs on %s, and the helper needs Linux on x64 or arm64", platform)
	}
	installed, err := process.Install(ctx, target.Invocation(target.InterruptScript+agentScript, "heapspyNativeStart", map[string]any{
		"id": id, "helperID": fmt.Sprintf("heapspy.native.helper.%.8x", sha256.Sum256(binary)),
		"binary": binary, "interval": options.Interval, "allowance": max(options.Allowance, 1), "leaseSeconds": leaseSeconds,
		"earnsWhileIdle": options.EarnsWhileIdle,
	}))
	if err != nil {
		return explain(err)
	}
	if !installed {
		return errors.New("it had not finished starting")
	}
	return nil
}

func explain(err error) error {
	for _, refusal := range refusals {
		if strings.Contains(err.Error(), refusal.inError) {
			return errors.New(refusal.cause)
		}
	}
	return err
}
