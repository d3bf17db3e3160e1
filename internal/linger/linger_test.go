//go:build unix

package linger

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	if !Main(os.Args[1:]) {
		m.Run()
	}
}

func TestASocketClosesOnlyOnceItIsReleasedAndReadOut(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	ours, _ := net.Dial("tcp", listener.Addr().String())
	target, _ := listener.Accept()
	defer target.Close()
	release := Keep(ours)
	_, _ = target.Write([]byte("unread, so that a plain close would reset the connection"))
	ours.Close()

	readWithin := func(limit time.Duration) error {
		_ = target.SetReadDeadline(time.Now().Add(limit))
		_, err := target.Read(make([]byte, 1))
		return err
	}
	if err := readWithin(3 * longGap); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("before the release, the target read %v", err)
	}
	release()
	if err := readWithin(time.Minute); !errors.Is(err, io.EOF) {
		t.Errorf("after the release, the target read %v", err)
	}
}
