package definitions

import (
	"encoding/json"
	"io"

	"rmqtf/topology"
)

// Row returns an object as the broker takes it, with its secrets revealed.
func Row(o topology.Object) topology.Table {
	id := o.ID()
	kind := id.Kind.Info()
	if u, ok := o.(*topology.User); ok {
		o = u.Hashed()
	}
	row := topology.Table{}
	for _, f := range kind.Fields {
		if value := f.Get(o); f.JSON != "" && value != nil {
			row[f.JSON] = topology.Reveal(value)
		} else if f.Name == "arguments" {
			row[f.JSON] = topology.Table{}
		}
	}
	nameKey := "name"
	switch t := o.(type) {
	case *topology.Vhost:
		// Brokers read these from one place or the other, by version.
		row["metadata"] = row.Without("tracing")
	case *topology.User:
		row["tags"] = append(topology.Tags{}, t.Tags...)
	case *topology.Queue:
		row["arguments"] = t.Declaration()
		delete(row, "type")
	case *topology.Binding:
		nameKey = "source"
		row["destination"], row["destination_type"], row["routing_key"] = t.Destination, string(t.DestinationKind), t.RoutingKey
	case *topology.Permission, *topology.TopicPermission:
		nameKey = "user"
	case *topology.OperatorPolicy:
		row = topology.Table{"value": row}
	}
	if row[nameKey] = id.Name; !kind.TopLevel {
		row["vhost"] = id.Vhost
	}
	if kind.Component != "" {
		row["component"] = kind.Component
	}
	return row
}

// Write encodes objects as a definitions file, with their secrets revealed.
func Write(w io.Writer, objects []topology.Object) error {
	sections := map[string][]topology.Table{}
	for _, kind := range topology.Kinds {
		sections[kind.Section] = []topology.Table{}
	}
	for _, o := range objects {
		section := o.ID().Kind.Info().Section
		sections[section] = append(sections[section], Row(o))
		if v, ok := o.(*topology.Vhost); ok && len(v.Limits) > 0 {
			sections[parameters] = append(sections[parameters],
				topology.Table{"component": topology.LimitsComponent, "vhost": v.Name, "name": "limits", "value": v.Limits})
		}
	}
	e := json.NewEncoder(w)
	e.SetIndent("", "  ")
	e.SetEscapeHTML(false)
	return e.Encode(sections)
}
