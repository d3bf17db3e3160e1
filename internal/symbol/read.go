package symbol

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFile is the size of V8's longest string, so no script is larger.
const maxFile = 512 << 20

var errTooLarge = errors.New("it is over 512 MiB")

// A reader loads files on behalf of one script.
type reader struct {
	// local says that the script may name files on this disk.
	local bool
	fetch func(ctx context.Context, url string) ([]byte, error)
}

func (r reader) read(ctx context.Context, l location) (data []byte, err error) {
	err = errors.New("it is not on this disk, and the target cannot fetch it")
	if l.isFile() && r.local {
		data, err = readFile(l.disk())
	}
	canFetch := r.fetch != nil && (l.isFile() || l.isWeb())
	if err != nil && canFetch {
		data, err = r.fetch(ctx, l.url())
	}
	if err != nil {
		return nil, err
	}
	return decode(data)
}

// readFile refuses a pipe or a device, which might never end.
func readFile(name string) ([]byte, error) {
	switch info, err := os.Stat(name); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fs.ErrNotExist
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, errors.New("not a regular file")
	case info.Size() > maxFile:
		return nil, errTooLarge
	}
	return os.ReadFile(name)
}

// decode gives UTF-8 without a BOM.
func decode(data []byte) ([]byte, error) {
	if bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
		unpacked, err := gzip.NewReader(bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
		data, err = io.ReadAll(io.LimitReader(unpacked, maxFile+1))
		if err != nil {
			return nil, err
		}
	}
	if len(data) > maxFile {
		return nil, errTooLarge
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return data, err
}

func readDataURL(spelled string) ([]byte, error) {
	kind, payload, _ := strings.Cut(spelled, ",")
	if plain, err := url.PathUnescape(payload); err == nil {
		payload = plain
	}
	if strings.HasSuffix(kind, ";base64") {
		return base64.RawStdEncoding.DecodeString(strings.TrimRight(payload, "="))
	}
	return []byte(payload), nil
}

// typeBlanks are what Node puts in the place of a type, to run TypeScript with every position unchanged.
const typeBlanks = " \u00a0\u2002;()"

// holds tells whether the file on disk has the text, but for its line endings and
// for the types that Node blanks out to run TypeScript.
func holds(name, text string) bool {
	data, err := readFile(name)
	if err != nil {
		return false
	}
	if string(data) == text {
		return true
	}
	plain := func(s string) []rune {
		s, _, _ = strings.Cut(strings.TrimPrefix(s, "\ufeff"), "\n\n//# sourceURL=")
		return []rune(strings.TrimRight(strings.ReplaceAll(s, "\r\n", "\n"), "\n"))
	}
	saved, run := plain(string(data)), plain(text)
	if len(saved) != len(run) {
		return false
	}
	for i, r := range run {
		isBlankedType := strings.HasSuffix(name, "ts") && saved[i] != '\n' && strings.ContainsRune(typeBlanks, r)
		if r != saved[i] && !isBlankedType {
			return false
		}
	}
	return true
}
