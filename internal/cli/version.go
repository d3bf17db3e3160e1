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
			v := versionJSON{report.NewEnvelope("version", nil), version(), commit(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			build := strings.TrimSpace(v.Go + " " + v.Platform + " " + v.Commit)
			return a.show(&report.Document{Headline: fmt.Sprintf("heapspy %s (%s)", v.Version, build), JSON: v})
		},
	}
}
