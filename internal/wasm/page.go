package wasm

type page struct{}
