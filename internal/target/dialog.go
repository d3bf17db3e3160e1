package target

import "time"

// dialogPatience is how long a script that drives the browser may take to answer a dialog.
const dialogPatience = 2 * time.Second

// followDialogs deals with alert, confirm, prompt and the question before leaving, which stop the page
// until they are answered. In a headless browser of heapspy's own there is nobody else to do that.
func (c *chrome) followDialogs(v *view) {
	// Handlers run one at a time, so this needs no lock.
	answered := func() bool { return false }
	onEvent(v.Session, "Page.javascriptDialogOpening", func(dialog struct{ Type, Message string }) {
		dialog.Message = c.target.spec.Mask.Text(dialog.Message)
		if c.unattended {
			leaves := dialog.Type == "beforeunload"
			v.Session.Send("Page.handleJavaScriptDialog", map[string]bool{"accept": leaves})
			if !leaves {
				v.Warn("%s opened a dialog (%s %.80q), which heapspy dismissed", v, dialog.Type, dialog.Message)
			}
			return
		}
		answered = time.AfterFunc(dialogPatience, func() {
			v.Warn("%s stood still at a dialog (%s %.80q); answer it in the browser", v, dialog.Type, dialog.Message)
		}).Stop
	})
	onEvent(v.Session, "Page.javascriptDialogClosed", func(struct{}) { answered() })
}
