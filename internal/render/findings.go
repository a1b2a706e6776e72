package render

import (
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"rmqtf/topology"
)

// repeats is how many findings of one code a person is shown.
var repeats = map[topology.Severity]int{topology.Error: 50, topology.Blocker: 10, topology.Warning: 3}

// Findings writes sorted findings. An allowed warning is silent, and an allowed
// blocker takes one line.
func (t Terminal) Findings(findings topology.Findings) {
	type group struct {
		code     topology.Code
		severity topology.Severity
		allowed  bool
	}
	var groups []group
	counts := map[group]int{}
	var allowed []string
	for _, f := range findings {
		g := group{f.Code, f.Severity, f.Allowed}
		if f.Allowed && f.Severity == topology.Warning {
			continue
		}
		if counts[g]++; counts[g] == repeats[f.Severity]+1 {
			groups = append(groups, g)
		}
		switch {
		case counts[g] > repeats[f.Severity]:
		case f.Allowed:
			allowed = append(allowed, fmt.Sprintf("Allowed [%s]: %s. %s", f.Code, f.ID, f.Message))
		default:
			t.finding(f)
		}
	}
	for _, line := range allowed {
		t.styled(caution, "%s", line)
	}
	for _, g := range groups {
		t.Line("And %s with the code %s; --format json lists them all.", topology.Count(counts[g]-repeats[g.severity], "more finding"), g.code)
	}
	if len(allowed)+len(groups) > 0 {
		t.Line("")
	}
}

func (t Terminal) finding(f *topology.Finding) {
	s := alarm
	if f.Severity == topology.Warning {
		s = caution
	}
	heading, body := fmt.Sprintf("%s%s [%s]: ", strings.ToUpper(string(f.Severity[:1])), f.Severity[1:], f.Code), f.Message
	if f.ID.Kind == "" {
		first, rest, _ := strings.Cut(body, "\n")
		heading, body = heading+first, rest
	} else {
		heading += f.ID.String()
	}
	t.styled(s, "%s", heading)
	if p := f.Place; p != nil {
		t.styled(faint, "  at %s:%d:%d", p.File, p.Line, p.Column)
		t.styled(faint, "  %d | %s", p.Line, strings.TrimSpace(p.Snippet))
	}
	for _, text := range []string{strings.TrimSpace(body), f.Remedy, consent(f)} {
		if text != "" {
			t.Line("  %s", strings.ReplaceAll(text, "\n", "\n  "))
		}
	}
	t.Line("")
}

// consent says how to allow a blocker.
func consent(f *topology.Finding) string {
	if f.Severity != topology.Blocker {
		return ""
	}
	address, where := topology.AddressOf(f.ID), "its vhost"
	if f.ID.Scope() == "" || f.WithVhost {
		where = "its vhost or in settings"
	}
	return fmt.Sprintf("To go ahead, set allow = { %s = %s } in %s, or pass --allow %s.", f.Code, address.List(), where, shellWord(string(f.Code)+"="+address.String()))
}

// shellWord quotes text so that it can be pasted into a shell.
func shellWord(text string) string {
	if topology.FormatKey(strings.NewReplacer("=", "", ":", "", "/", "").Replace(text))[0] != '"' {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// Annotations writes findings as GitHub workflow commands.
func Annotations(w io.Writer, findings topology.Findings) {
	data := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	property := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A", ":", "%3A", ",", "%2C")
	for _, f := range findings {
		if f.Allowed {
			continue
		}
		level, where, title := "error", "", string(f.Code)
		if f.Severity == topology.Warning {
			level = "warning"
		}
		if p := f.Place; p != nil {
			where = fmt.Sprintf("file=%s,line=%d,col=%d,", property.Replace(printable(filepath.ToSlash(p.File))), p.Line, p.Column)
		}
		if f.ID.Kind != "" {
			title += ": " + f.ID.String()
		}
		_, _ = fmt.Fprintf(w, "::%s %stitle=%s::%s\n", level, where, property.Replace(printable(title)),
			data.Replace(printable(strings.TrimSpace(f.Message+"\n"+f.Remedy))))
	}
}
