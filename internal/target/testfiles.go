package target

import (
	"context"
	_ "embed"
	"fmt"
)

//go:embed testfiles.js
var testFilesScript string

// HoldBeforeTestFiles asks for the hook TestFile, in an isolate of Node that is Held before its first line.
func (i *Isolate) HoldBeforeTestFiles(ctx context.Context) error {
	ctx, cancel := withCallTimeout(ctx)
	defer cancel()
	install := fmt.Sprintf("(() => {%s\nholdBeforeTestFiles(require, %q); })()", testFilesScript, i.target.agentID)
	return i.EvalWithRequire(ctx, install, nil)
}

func (p *process) beforeTestFile(held *thread) {
	isolate := p.Isolate
	if held != nil {
		isolate = held.Isolate
	}
	for _, hooks := range p.target.hooks {
		if hooks.TestFile != nil {
			hooks.TestFile(p.target.ctx, isolate)
		}
	}
}
