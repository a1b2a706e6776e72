package topology

import (
	"slices"
	"strings"
)

// Expectation is a routing test: exactly these declared queues get a message.
type Expectation struct {
	Name     string
	Exchange ID
	Message  Message
	Queues   []string
	Place    *Place
}

func (e *Expectation) check(l *linter) {
	vhost := e.Exchange.Vhost
	report := func(code Code, format string, args ...any) *Finding {
		f := l.findings.Add(code, VhostID(vhost), format, args...)
		f.Place = e.Place
		return f
	}
	for _, name := range e.Queues {
		if id := QueueID(vhost, name); !l.cfg.Objects.Has(id) {
			report(Undeclared, "The expectation %q names the queue %q, which is not declared.%s", e.Name, name, l.names.suggest(id)).
				Fix("Declare it, with external = true if someone else owns it.")
			return
		}
	}

	route := l.Publish(e.Exchange, e.Message)
	reached := slices.DeleteFunc(route.Queues, func(name string) bool { return !l.cfg.Objects.Has(QueueID(vhost, name)) })
	want := slices.Compact(slices.Sorted(slices.Values(e.Queues)))
	path := strings.TrimSuffix(route.String(), "\n")
	switch first := route.Hops[0].Outcome; {
	case first == Absent:
		report(Undeclared, "The expectation %q publishes to %q, which is not declared.%s", e.Name, e.Exchange.Name, l.names.suggest(e.Exchange)).
			Fix("Declare the exchange, or correct its name.")
	case len(route.Unknown) > 0 && len(missingFrom(want, reached)) == 0:
		report(Unchecked, "The expectation %q cannot be checked:\n%s", e.Name, path).
			Fix("Give an external exchange its type; a plugin's routing cannot be tested.").Severity = Warning
	case !slices.Equal(reached, want):
		report(ExpectFailed, "%q does not hold: the message should reach %s, but reaches %s.\n%s", e.Name, queueList(want), queueList(reached), path).
			Fix("Correct the bindings, or the expectation.")
	}
}

func queueList(names []string) string {
	if len(names) == 0 {
		return "no queue"
	}
	return Few(Quoted(names))
}
