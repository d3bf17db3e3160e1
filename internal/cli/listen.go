package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
)

// addListen adds --listen. A bare port is on loopback, as it is in WHAT.
func addListen(cmd *cobra.Command, address *string, fallback string) {
	*address = fallback
	cmd.Flags().Var(&parsedFlag[string]{value: address, kind: "ADDRESS", text: fallback, parse: func(text string) (string, error) {
		if !strings.Contains(text, ":") {
			text = "127.0.0.1:" + text
		}
		_, port, err := net.SplitHostPort(text)
		if _, badPort := strconv.ParseUint(port, 10, 16); cmp.Or(err, badPort) != nil {
			return "", errors.New("give a port or host:port, such as 8000 or 0.0.0.0:8000")
		}
		return text, nil
	}}, "listen", "listen at this port or host:port; port 0 picks a free one")
}

func listen(address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; give another address with --listen", err)
	}
	return listener, nil
}
