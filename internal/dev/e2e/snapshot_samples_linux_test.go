package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/heapspy/heapspy/internal/capture/sampler"
	"github.com/heapspy/heapspy/internal/capture/snapshot"
	"github.com/heapspy/heapspy/internal/dev/testkit"
	"github.com/heapspy/heapspy/internal/format/heapprofile"
	"github.com/heapspy/heapspy/internal/target"
)

// samplesOf spells out the size and the stack of each sample that openAccounts allocated, by ordinal.
func samplesOf(profile *heapprofile.Profile) map[float64]string {
	stacks := map[int]string{}
	var visit func(node *heapprofile.Node, above string)
	visit = func(node *heapprofile.Node, above string) {
		stacks[node.ID] = fmt.Sprintf("%s %+v", above, node.CallFrame)
		for _, child := range node.Children {
			visit(child, stacks[node.ID])
		}
	}
	visit(profile.Head, "")
	samples := map[float64]string{}
	for _, sample := range profile.Samples {
		if strings.Contains(stacks[sample.NodeID], "FunctionName:Account ") {
			samples[sample.Ordinal] = fmt.Sprint(sample.Size, stacks[sample.NodeID])
		}
	}
	return samples
}

func TestNodeCopyHasTheSamplersProfile(t *testing.T) {
	t.Parallel()
	// The shell is the parent, since a child's ptrace stop would look like its end to this process.
	const line = `node --inspect=127.0.0.1:0 --no-opt "$@"; exit`
	shell := testkit.Start(t, t.TempDir(), "sh", append([]string{"-c", line, "sh"}, ledgerArgs("idle")...)...)
	shell.Await("ready")
	attached, err := target.Attach(t.Context(), target.Spec{Address: shell.Await(`ws://([\d.:]+)/`)})
	testkit.Must(t, err)
	defer attached.Close()
	main := attached.Main()
	testkit.Must(t, sampler.Start(t.Context(), main.Session, sampler.Config{Interval: 64, Live: true}))
	testkit.Must(t, main.Await(t.Context(), "new Promise((done) => { setTimeout(openAccounts); setTimeout(done); })", nil))

	heap, err := snapshot.Take(t.Context(), main, snapshot.Options{Via: snapshot.Copy}, snapshot.Request{})
	testkit.Must(t, err)
	fromV8, err := sampler.Read(t.Context(), main.Session)
	testkit.Must(t, err)
	if heap.Profile == nil {
		t.Fatal("the copy has no profile")
	}
	got, coins := samplesOf(heap.Profile), 0
	for ordinal, want := range samplesOf(fromV8) {
		// The copy leaves out what only V8's compiler keeps.
		if got[ordinal] != want && got[ordinal] != "" {
			t.Fatalf("sample %.0f is\n%s\nand V8 says\n%s", ordinal, got[ordinal], want)
		}
		if got[ordinal] != "" && heap.Graph.Name(heap.Sampled[uint64(ordinal)]) == "Coin" {
			coins++
		}
	}
	// How many samples V8 takes varies threefold from run to run. Over half of the bytes are Coins.
	if coins < max(50, len(got)/3) || len(got) < len(samplesOf(fromV8))*9/10 {
		t.Errorf("%d samples of V8's %d, and %d of them Coins", len(got), len(samplesOf(fromV8)), coins)
	}
}
