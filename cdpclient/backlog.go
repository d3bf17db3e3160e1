package cdpclient

import (
	"fmt"
	"io"
	"os"
	"sync"
)

// backlogMemory is how many bytes of a backlog stay in memory. The rest wait in a temporary file.
const backlogMemory = 32 << 20

// backlog holds the messages that have been read and not yet handled, so that reading never waits for a
// handler. Chrome drops messages once 256 MiB is queued on its side, and Node queues them in the target's memory.
type backlog struct {
	mu       sync.Mutex
	changed  sync.Cond
	messages []queued
	inMemory int
	ended    bool

	// file has onDisk messages, which end at fileEnd. It is made when first needed.
	file    *os.File
	onDisk  int
	fileEnd int64
}

// queued is a message, or else its place in the file.
type queued struct {
	data   []byte
	offset int64
	size   int
}

func newBacklog() *backlog {
	b := &backlog{}
	b.changed.L = &b.mu
	return b
}

// add appends a message. One that the disk does not take stays in memory.
func (b *backlog) add(data []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ended {
		return
	}
	message := queued{size: len(data), offset: b.fileEnd}
	if b.inMemory > backlogMemory && b.spill(data) == nil {
		b.onDisk++
		b.fileEnd += int64(len(data))
	} else {
		message.data = data
		b.inMemory += len(data)
	}
	b.messages = append(b.messages, message)
	b.changed.Signal()
}

func (b *backlog) spill(data []byte) error {
	if b.file == nil {
		file, err := os.CreateTemp("", "heapspy-backlog-")
		if err != nil {
			return err
		}
		// With no name, the target's data does not outlive a killed heapspy. Windows refuses this, so discard tries again.
		_ = os.Remove(file.Name())
		b.file = file
	}
	_, err := b.file.WriteAt(data, b.fileEnd)
	return err
}

// take waits for the oldest message. It returns io.EOF once the backlog has ended and is empty.
func (b *backlog) take() ([]byte, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.messages) == 0 {
		if b.ended {
			return nil, io.EOF
		}
		b.changed.Wait()
	}
	message := b.messages[0]
	b.messages[0] = queued{}
	b.messages = b.messages[1:]
	if message.data != nil {
		b.inMemory -= message.size
		return message.data, nil
	}
	return b.readBack(message)
}

func (b *backlog) readBack(message queued) ([]byte, error) {
	data := make([]byte, message.size)
	if _, err := b.file.ReadAt(data, message.offset); err != nil {
		return nil, fmt.Errorf("cannot read back a queued message: %w", err)
	}
	b.onDisk--
	if b.onDisk == 0 {
		b.fileEnd = 0
		_ = b.file.Truncate(0)
	}
	return data, nil
}

// end marks that no more messages will come.
func (b *backlog) end() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ended = true
	b.changed.Signal()
}

// discard ends the backlog, and drops what it holds.
func (b *backlog) discard() {
	b.end()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.messages = nil
	if b.file != nil {
		_ = b.file.Close()
		_ = os.Remove(b.file.Name())
		b.file = nil
	}
}
