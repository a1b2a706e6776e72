package cli

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"rmqtf/internal/render"
	"rmqtf/topology"
)

type routeCommand struct {
	*app
	inputFlags
	format               *choice
	vhost, exchange, key string
	headers              []string
}

func (a *app) routeCommand() *cobra.Command {
	c := &routeCommand{app: a}
	cmd := &cobra.Command{
		Use:   "route [PATH...]",
		Short: "Show where a message goes, hop by hop",
		Long: `Follow one message through the declared topology. It needs no broker.

A header's value is a number, boolean or list if it reads as JSON, and text
otherwise. For text that looks like a number, write 'K="1"'.`,
		Example: `  rmqtf route topology --vhost shop --exchange orders --key order.created.eu
  rmqtf route topology --exchange documents --header format=pdf --header pages=2`,
		RunE: func(_ *cobra.Command, paths []string) error { return c.run(paths) },
	}
	c.register(cmd)
	c.format = formatFlag(cmd, "text", "json")
	cmd.Flags().StringVar(&c.vhost, "vhost", "", "the vhost's `NAME`, unless only one is declared")
	cmd.Flags().StringVar(&c.exchange, "exchange", "", "the `NAME` of the exchange; the default exchange if left out")
	cmd.Flags().StringVar(&c.key, "key", "", "the routing `KEY`")
	cmd.Flags().StringArrayVar(&c.headers, "header", nil, "a header, as `K=V`")
	return cmd
}

func (c *routeCommand) run(paths []string) error {
	m := topology.Message{Key: c.key, Headers: topology.Table{}}
	for _, pair := range c.headers {
		key, text, ok := strings.Cut(pair, "=")
		if !ok {
			return fmt.Errorf("--header %q has no value; write K=V", pair)
		}
		value := topology.Value{V: text}
		if json.Valid([]byte(text)) {
			_ = value.UnmarshalJSON([]byte(text))
		}
		m.Headers[key] = value.V
	}
	s, err := c.load(paths, &c.inputFlags)
	if err != nil {
		return err
	}
	vhosts := s.Config.Vhosts()
	if c.vhost == "" && len(vhosts) == 1 {
		c.vhost = vhosts[0]
	}
	if !slices.Contains(vhosts, c.vhost) {
		return fmt.Errorf("--vhost must name a declared vhost: %s", topology.Few(topology.Quoted(vhosts)))
	}
	if c.exchange == "amq.default" {
		c.exchange = ""
	}
	route := s.Config.Router().Publish(topology.ExchangeID(c.vhost, c.exchange), m)
	if route.Hops[0].Outcome == topology.Absent {
		var names []string
		for id := range s.Config.Objects.Of(topology.KindExchange) {
			if id.Vhost == c.vhost {
				names = append(names, id.Name)
			}
		}
		return fmt.Errorf("the vhost %q declares no exchange %q.%s", c.vhost, c.exchange, topology.DidYouMean(c.exchange, names))
	}
	if c.format.value == "json" {
		return render.RouteJSON(c.stdout, route)
	}
	c.out.Route(route)
	return nil
}
