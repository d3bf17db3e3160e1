//go:build !unix

package memimage

import (
	"io"
	"math"
	"os"
)

type mappedFile struct{ data []byte }

func mapFile(file *os.File) (*mappedFile, error) {
	data, err := io.ReadAll(io.NewSectionReader(file, 0, math.MaxInt64))
	return &mappedFile{data}, err
}

func (f *mappedFile) release() {}

func (f *mappedFile) close() {}
