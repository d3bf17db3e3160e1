// Package outfile writes results to disk whole or not at all.
package outfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Dest is a place for one result that was writable when it was chosen.
type Dest struct {
	// Path is where the result goes. Without a name from the user it may still move to the next
	// free number, so read it after writing.
	Path string
	// series is the default name, which is numbered instead of replaced. It is empty for the user's own.
	series string
	// stream is set for a device or a pipe, which can only be written in place.
	stream bool
	// private is set for a result that only its owner may read.
	private bool
	// written is set once the file at Path is this Dest's own, which a second Write then replaces.
	written bool
}

// Choose checks, before any work is done, that the result can be saved. With no path from the
// user it takes fallback, numbered if that exists already. The user's path must not end as another
// format's does: fallback's ending says which format is written.
func Choose(path, fallback string) (*Dest, error) {
	dest := &Dest{Path: path}
	switch path {
	case "-":
		return nil, errors.New("cannot write to -, since standard output has the report; give a file's name")
	case "":
		dest = &Dest{Path: firstFree(fallback), series: fallback}
	}
	if info, err := os.Stat(dest.Path); err == nil {
		switch {
		case info.IsDir():
			return nil, fmt.Errorf("cannot write %s: it is a folder; give -o a file name", dest.Path)
		case !info.Mode().IsRegular():
			dest.stream = true
			return dest, nil
		case info.Mode().Perm()&0o222 == 0:
			return nil, dest.explain(fs.ErrPermission)
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, dest.explain(err)
	}
	if err := checkName(dest.Path, fallback); err != nil {
		return nil, err
	}
	probe, err := dest.createTemp()
	if err != nil {
		return nil, dest.explain(err)
	}
	return dest, errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// ChoosePrivate is Choose for a file that holds a heap's contents, and so the program's secrets. Only
// its owner can read it, even while it is written, and even if it replaces a file that others could.
func ChoosePrivate(path, fallback string) (*Dest, error) {
	dest, err := Choose(path, fallback)
	if err != nil {
		return nil, err
	}
	dest.private = true
	return dest, nil
}

// permissions are those of a new file, before the umask.
func (d *Dest) permissions() fs.FileMode {
	if d.private {
		return 0o600
	}
	return 0o666
}

// Dir is the folder that the result goes to.
func (d *Dest) Dir() string { return filepath.Dir(d.Path) }

// IsStream reports whether the result goes to a device or a pipe, which has no folder of its own.
func (d *Dest) IsStream() bool { return d.stream }

// Replaces reports whether writing would cost the user a file that holds something.
func (d *Dest) Replaces() bool {
	if d.stream || d.series != "" {
		return false
	}
	info, err := os.Stat(d.Path)
	return err == nil && info.Size() > 0 && !d.written
}

// Remove deletes what this Dest has written, if anything.
func (d *Dest) Remove() {
	if d.written {
		_ = os.Remove(d.realPath()) // A file that stays is untidy, and no more.
		d.written = false
	}
}

// Sparing returns a Dest that takes the next free number instead of replacing a file.
func (d *Dest) Sparing() *Dest {
	if !d.Replaces() {
		return d
	}
	return &Dest{Path: firstFree(d.Path), series: d.Path, private: d.private}
}

// Numbered returns the place for the nth result that goes with this one: heap-2.pb.gz after
// heap.pb.gz. The user did not name it, so it never replaces a file.
func (d *Dest) Numbered(n int) *Dest {
	series := cmp.Or(d.series, d.Path)
	next := &Dest{Path: numbered(series, n), series: series, private: d.private}
	if exists(next.Path) {
		next.Path = firstFree(series)
	}
	return next
}

// Write saves what write produces. If anything fails, a file that was there stays as it was.
func (d *Dest) Write(write func(io.Writer) error) error {
	file, err := d.Begin(write)
	if err != nil {
		return err
	}
	return d.explain(file.Close())
}

// Begin saves what write produces, as Write does, and leaves the file open for appending.
func (d *Dest) Begin(write func(io.Writer) error) (*os.File, error) {
	if d.stream {
		file, err := os.OpenFile(d.Path, os.O_WRONLY, 0)
		if err != nil {
			return nil, d.explain(err)
		}
		if err := write(explainedWriter{file, d}); err != nil {
			return nil, errors.Join(err, file.Close())
		}
		return file, nil
	}
	temp, err := d.createTemp()
	if err != nil {
		return nil, d.explain(err)
	}
	defer func() { _ = os.Remove(temp.Name()) }()
	if err := write(explainedWriter{temp, d}); err != nil {
		_ = temp.Close()
		return nil, err
	}
	if err := errors.Join(temp.Sync(), temp.Close()); err != nil {
		return nil, d.explain(err)
	}
	if err := d.publish(temp.Name()); err != nil {
		return nil, d.explain(err)
	}
	file, err := os.OpenFile(d.Path, os.O_WRONLY|os.O_APPEND, 0)
	return file, d.explain(err)
}

func (d *Dest) publish(temp string) error {
	// Another heapspy may have taken the name since it was chosen, so claim it exclusively.
	for d.series != "" && !d.written {
		claim, err := os.OpenFile(d.Path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, d.permissions())
		if err == nil {
			_ = claim.Close()
			break
		}
		if !errors.Is(err, fs.ErrExist) {
			return err
		}
		d.Path = firstFree(d.series)
	}
	if old, err := os.Stat(d.Path); err == nil && !d.private {
		_ = os.Chmod(temp, old.Mode().Perm())
	}
	if err := os.Rename(temp, d.realPath()); err != nil {
		return err
	}
	d.written = true
	return nil
}

// realPath follows links, so that saving replaces the file and not the link to it.
func (d *Dest) realPath() string {
	if resolved, err := filepath.EvalSymlinks(d.Path); err == nil {
		return resolved
	}
	return d.Path
}

func (d *Dest) createTemp() (*os.File, error) {
	// os.CreateTemp would ignore the umask, and leave the result readable by its owner alone.
	for n := 0; ; n++ {
		name := filepath.Join(filepath.Dir(d.realPath()), fmt.Sprintf(".heapspy-%d-%d.tmp", os.Getpid(), n))
		file, err := os.OpenFile(name, os.O_CREATE|os.O_EXCL|os.O_WRONLY, d.permissions())
		if !errors.Is(err, fs.ErrExist) {
			return file, err
		}
	}
}

func (d *Dest) explain(err error) error {
	if err == nil {
		return nil
	}
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	return fmt.Errorf("cannot write %s: %w; choose a folder that exists, is writable and has space", d.Path, err)
}

// explainedWriter names the result, not its temporary file, when the disk fails.
type explainedWriter struct {
	file *os.File
	dest *Dest
}

func (w explainedWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	return n, w.dest.explain(err)
}
