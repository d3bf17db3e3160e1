package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/heapspy/heapspy/internal/report"
)

// release is set by the linker in an archive's build.
var release string

// version is the release, or else what Go noted of the module or the checkout.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" {
		return info.Main.Version
	}
	return release
}

// commit is empty for a build outside a checkout.
func commit() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				return fmt.Sprintf("%.12s", setting.Value)
			}
		}
	}
	return ""
}

type versionJSON struct {
	report.Envelope
	Version  string `json:"version"`
	Commit   string `json:"commit,omitempty"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func versionCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Say which heapspy this is",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			v := versionJSON{
				Envelope: report.NewEnvelope("version", nil),
				Version:  version(), Commit: commit(), Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH,
			}
			if a.json {
				return a.show(&report.Document{JSON: v})
			}
			// A report would wrap the line.
			build := strings.TrimSpace(v.Go + " " + v.Platform + " " + v.Commit)
			_, err := fmt.Fprintf(a.stdout, "heapspy %s (%s)\n", v.Version, build)
			return err
		},
	}
}
