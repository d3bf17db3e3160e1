package nodeproc

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
)

// Windows has no signals. Node opens another's inspector through a handler that only Node registers.
func catchesSignal(int) bool { return true }

func waitsInRead(int) bool { return false }

func signalInspector(pid int) error {
	node, err := byPID(pid).Exe()
	if err != nil {
		return err
	}
	script := fmt.Sprintf("try { process._debugProcess(%d); } catch (error) { console.log(error.message); process.exitCode = 1; }", pid)
	cmd := exec.Command(node, "-e", script)
	cmd.Env = append(os.Environ(), "NODE_OPTIONS=")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, bytes.TrimSpace(output))
	}
	return nil
}
