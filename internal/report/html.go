package report

import (
	_ "embed"
	"html/template"
	"io"
	"strings"
)

var (
	//go:embed html.tmpl
	pageSource string
	//go:embed html.css
	pageStyle string
)

var pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{
	"text":  Printable,
	"shell": ShellLine,
	"tone":  toneOfCell,
	"style": func() template.CSS { return template.CSS(pageStyle) }, //nolint:gosec // Our own file.
}).Parse(pageSource))

// htmlBlock is a Block with a form of its own on a page.
type htmlBlock interface {
	// html names a template of html.tmpl, and gives its data.
	html() (name string, data any)
}

func (b Text) html() (string, any)  { return "lines", b }
func (b Table) html() (string, any) { return "table", b }
func (b Chain) html() (string, any) { return "chain", b }

// WriteHTML writes the document as one page that has no script and loads nothing.
func (d *Document) WriteHTML(w io.Writer) error {
	page := struct {
		*Document
		Sections []template.HTML
	}{Document: d}
	for _, block := range d.Blocks {
		var section strings.Builder
		name, data := htmlOf(block)
		if err := pageTemplate.ExecuteTemplate(&section, name, data); err != nil {
			return err
		}
		page.Sections = append(page.Sections, template.HTML(section.String())) //nolint:gosec // The template has escaped it.
	}
	return pageTemplate.Execute(w, page)
}

func htmlOf(block Block) (name string, data any) {
	switch block := block.(type) {
	case PageOnly:
		return htmlOf(block.Block)
	case htmlBlock:
		return block.html()
	}
	t := &textWriter{}
	block.writeText(t)
	return "plain", t.String()
}

// toneOfCell colours the verdicts in a table.
func toneOfCell(column Column, cell string) Tone {
	if !strings.EqualFold(column.Name, "verdict") {
		return Neutral
	}
	switch cell {
	case "growing", "leak", "over budget":
		return Bad
	case "inconclusive", "fragmenting":
		return Unsure
	}
	return Neutral
}
