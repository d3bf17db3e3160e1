package cdpclient

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// Attach picks a tab as Dial does, through a browser's session, and returns a session with it.
// An error about the choice continues a sentence that starts with the browser's address.
func (s *Session) Attach(ctx context.Context, options *Options) (*Session, error) {
	targets, err := s.Targets(ctx)
	if err != nil {
		return nil, fmt.Errorf("does not list its tabs: %w", err)
	}
	tab, err := options.orDefaults().choose(targets)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	var reply struct{ SessionID string }
	if err := s.Call(ctx, "Target.attachToTarget", map[string]any{"targetId": tab.ID, "flatten": true}, &reply); err != nil {
		return nil, fmt.Errorf("does not let heapspy attach: %w", err)
	}
	return s.Child(reply.SessionID), nil
}

// choose picks the one Node process or tab. Workers and frames count only when asked for.
func (o *Options) choose(targets []Target) (Target, error) {
	var tops, matchingTops, matchingOthers []Target
	for _, target := range targets {
		top := target.Type == "page" || target.Type == "node"
		matches := strings.Contains(strings.ToLower(target.URL+"\n"+target.Title), strings.ToLower(o.Tab))
		if top {
			tops = append(tops, target)
		}
		switch {
		case o.Tab != "" && target.ID == o.Tab:
			return target, nil
		case matches && top:
			matchingTops = append(matchingTops, target)
		case matches && (o.Tab != "" || len(targets) == 1):
			matchingOthers = append(matchingOthers, target)
		}
	}
	matching := matchingTops
	if len(matching) == 0 {
		matching = matchingOthers
	}
	const remedy = "choose one with --tab and a part of its URL or title, or its id:"
	switch {
	case len(matching) == 1:
		return matching[0], nil
	case len(tops) == 0 && len(matching) == 0:
		return Target{}, errors.New("has no tab or Node process to attach to; open one first")
	case len(matching) == 0:
		return Target{}, fmt.Errorf("has no tab that matches %q; %s%s", o.Tab, remedy, o.list(tops))
	}
	return Target{}, fmt.Errorf("has %d tabs to choose from; %s%s", len(matching), remedy, o.list(matching))
}

func (o *Options) list(targets []Target) string {
	var list strings.Builder
	for _, target := range targets {
		if o.Describe != nil {
			target = o.Describe(target)
		}
		fmt.Fprintf(&list, "\n  %.64q  %.80q  %.200q", target.ID, target.Title, target.URL)
	}
	return list.String()
}
