package field

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

const (
	maxBeaconBytes  = 64 << 10
	maxReleaseBytes = 64
	// maxSize is far above any tab, and keeps one beacon from making a histogram's sum infinite.
	maxSize = 1 << 40

	wasmOnly       = "wasm"
	otherRelease   = "other"
	unknownRelease = "unknown"
)

var methods = []string{"measureUserAgentSpecificMemory", "performance.memory", wasmOnly}

// beacon is the part of what field.js sends that feeds a metric. A figure that is absent was not measured.
type beacon struct {
	Method, Release string
	// DeviceMemory is navigator.deviceMemory, in GiB.
	DeviceMemory           float64
	Page, Wasm             *float64
	PageGrowth, WasmGrowth *float64
}

func parseBeacon(body []byte) (b beacon, err error) {
	if err := json.Unmarshal(body, &b); err != nil {
		return b, fmt.Errorf("a beacon is one JSON object, as field.js sends it: %w", err)
	}
	switch {
	case !slices.Contains(methods, b.Method):
		err = fmt.Errorf("method must be one of %s", strings.Join(methods, ", "))
	case (b.Page == nil) != (b.Method == wasmOnly):
		err = fmt.Errorf("page must be given with every method but %s, and not with that", wasmOnly)
	case b.Page == nil && b.PageGrowth != nil, b.Wasm == nil && b.WasmGrowth != nil:
		err = errors.New("a growth must come with its size")
	case outside(b.Page, 0), outside(b.Wasm, 0), outside(b.PageGrowth, -maxSize), outside(b.WasmGrowth, -maxSize), b.DeviceMemory < 0:
		err = errors.New("a size must be from 0 to 1 TiB, and a growth within 1 TiB a minute")
	}
	return b, err
}

func outside(figure *float64, least float64) bool {
	return figure != nil && (*figure < least || *figure > maxSize)
}

func (b beacon) release() string {
	switch {
	case b.Release == "":
		return unknownRelease
	case len(b.Release) > maxReleaseBytes, strings.ContainsFunc(b.Release, unicode.IsControl):
		return otherRelease
	}
	return b.Release
}

func (b beacon) device() string {
	switch {
	case b.DeviceMemory == 0:
		return "unknown"
	case b.DeviceMemory < 4:
		return "low"
	case b.DeviceMemory < 8:
		return "medium"
	}
	return "high"
}
