//go:build !unix

package memimage

import "os"

type mappedFile struct{ data []byte }

func mapFile(path string) (*mappedFile, error) {
	data, err := os.ReadFile(path)
	return &mappedFile{data}, err
}

func (f *mappedFile) release() {}

func (f *mappedFile) close() {}
