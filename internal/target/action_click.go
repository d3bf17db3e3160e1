package target

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"time"

	"github.com/heapspy/heapspy/cdpclient"
)

//go:embed click.js
var clickScript string

// elementTimeout is how long an element may take to become clickable.
const elementTimeout = 15 * time.Second

// clickPoint is where to click an element, or else why it cannot be clicked yet.
type clickPoint struct {
	X, Y    float64
	Problem string
}

// prepareClicks returns the action of --click.
func (i *Isolate) prepareClicks(selectors []string) (func(context.Context) error, error) {
	if !i.Kind.HasDOM() {
		return nil, fmt.Errorf("--click needs a page, and %s is none; use --eval or --exec", i)
	}
	// A tab in the background draws no frames, and so is slow to take input.
	i.Session.Send("Page.bringToFront", nil)
	return func(ctx context.Context) error {
		for _, selector := range selectors {
			err := i.click(ctx, selector)
			if errors.Is(err, cdpclient.ErrClosed) {
				return ErrEnded
			}
			if err != nil {
				return fmt.Errorf("--click %q %w", i.target.spec.Mask.Text(selector), err)
			}
		}
		return nil
	}, nil
}

// click sends real input, so the page gets the trusted events, the hover and the focus that a user would cause.
func (i *Isolate) click(ctx context.Context, selector string) error {
	point, err := i.awaitClickable(ctx, selector)
	if err != nil {
		return err
	}
	for _, event := range []map[string]any{
		{"type": "mouseMoved"},
		{"type": "mousePressed", "button": "left", "buttons": 1, "clickCount": 1},
		{"type": "mouseReleased", "button": "left", "clickCount": 1},
	} {
		event["x"], event["y"] = point.X, point.Y
		if err := i.Session.Call(ctx, "Input.dispatchMouseEvent", event, nil); err != nil {
			return fmt.Errorf("could not be sent: %w", err)
		}
	}
	// This fails if the click has started a navigation, which is waited out next.
	_ = i.Await(ctx, Invocation(clickScript, "nextFrame"), nil)
	if i.loading.pending() {
		i.awaitDocument(ctx)
	}
	return i.Session.Err()
}

func (i *Isolate) awaitClickable(ctx context.Context, selector string) (clickPoint, error) {
	deadline := time.Now().Add(elementTimeout)
	for {
		point := clickPoint{Problem: "was not looked for, since the page kept navigating"}
		err := i.Await(ctx, Invocation(clickScript, "locate", selector), &point)
		if _, threw := errors.AsType[*Exception](err); threw {
			return point, errors.New("is not a selector; give CSS, or text= and the words on the element")
		}
		switch {
		case err != nil && !isRefusal(err):
			return point, err
		case point.Problem == "":
			return point, nil
		case time.Now().After(deadline):
			return point, fmt.Errorf("%s within %v, at %s; check the selector, and that the clicks before it lead there",
				point.Problem, elementTimeout, i.URL())
		}
		sleep(ctx, settlePoll)
	}
}
