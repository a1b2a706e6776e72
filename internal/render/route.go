package render

import (
	"io"
	"strings"

	"rmqtf/topology"
)

// Route writes where a message goes, hop by hop.
func (t Terminal) Route(route topology.Route) {
	t.Line("%s", route)
	reached := "no queue"
	if len(route.Queues) > 0 {
		reached = strings.Join(topology.Quoted(route.Queues), ", ")
	}
	if len(route.Unknown) > 0 {
		t.styled(caution, "It reaches %s for certain. Cannot tell where %s sends it.", reached, topology.Few(topology.Quoted(route.Unknown)))
		return
	}
	t.styled(strong, "It reaches %s.", reached)
}

// RouteJSON writes the same for programs.
func RouteJSON(w io.Writer, route topology.Route) error {
	type hop struct {
		Depth      int              `json:"depth"`
		Kind       topology.Kind    `json:"kind"`
		Name       string           `json:"name"`
		BindingKey *string          `json:"binding_key,omitempty"`
		Alternate  bool             `json:"alternate,omitempty"`
		Outcome    topology.Outcome `json:"outcome"`
	}
	hops := make([]hop, len(route.Hops))
	for i, h := range route.Hops {
		hops[i] = hop{Depth: h.Depth, Kind: h.To.Kind, Name: h.To.Name, Alternate: h.Alternate, Outcome: h.Outcome}
		if h.Binding != nil {
			hops[i].BindingKey = &h.Binding.RoutingKey
		}
	}
	return JSON(w, struct {
		Queues  []string `json:"queues"`
		Unknown []string `json:"unknown"`
		Hops    []hop    `json:"hops"`
	}{append([]string{}, route.Queues...), append([]string{}, route.Unknown...), hops})
}
