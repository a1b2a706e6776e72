package broker

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"rmqtf/internal/definitions"
	"rmqtf/topology"
)

// Snapshot waits for the listings and puts them together; see Client.Read.
func (r *Reader) Snapshot(vhosts []string) (*topology.Snapshot, error) {
	for started := time.Now(); ; r = r.client.NewReader(r.session.bound.ctx) {
		snap, err := r.assemble(vhosts)
		if !errors.Is(err, errStarting) || time.Since(started) > outageWait {
			return snap, err
		}
		time.Sleep(metadataLag / 10)
	}
}

// errStarting is for a node that answers before it has booted, or for a vhost
// that is down. Its listing of queues is then empty, with no sign of a fault.
var errStarting = errors.New("the broker lists no queues where it has some, as it does while it starts or a vhost is down; try again")

func (r *Reader) assemble(vhosts []string) (*topology.Snapshot, error) {
	keys, err := r.fetch(vhosts)
	if err != nil {
		return nil, err
	}
	b, _ := r.login()
	snap := &topology.Snapshot{Objects: &topology.Set{}, Broker: b, Unreadable: map[topology.Kind]bool{}}
	for _, kind := range topology.Kinds {
		snap.Unreadable[kind.Kind] = !b.Role.Has(resources[kind.Kind].reader)
	}
	wanted := map[string]bool{}
	for _, vhost := range vhosts {
		wanted[vhost] = true
	}
	// Each queue also shows as a binding from the default exchange.
	listed, implied := map[string]bool{}, map[string]bool{}
	for _, key := range keys {
		objects, _ := r.list(key.kind.Info(), key.vhost)
		filter := vhosts != nil && key.vhost == "" && resources[key.kind].bulky
		for _, o := range objects {
			if filter && !wanted[vhostOf(o)] {
				continue
			}
			if binding, ok := o.(*topology.Binding); ok && binding.Name == "" {
				implied[binding.Vhost] = implied[binding.Vhost] || binding.RoutingKey == binding.Destination
			} else if key.kind == topology.KindQueue {
				listed[vhostOf(o)] = true
			}
			collect(snap.Objects, o)
		}
	}
	for vhost, hasQueues := range implied {
		if hasQueues && !listed[vhost] {
			return nil, errStarting
		}
	}
	if err := r.completeVhosts(snap); err != nil {
		return nil, err
	}
	r.client.mu.Lock()
	r.client.info = b
	r.client.mu.Unlock()
	return snap, r.checkVisible(snap, vhosts)
}

func vhostOf(o topology.Object) string {
	if b, ok := o.(*topology.Binding); ok {
		return b.Vhost // Its ID is costly to make.
	}
	return o.ID().Vhost
}

// collect adds a listed object to a set. It leaves out the binding that every
// queue has to the default exchange, and merges bindings that list alike.
func collect(set *topology.Set, o topology.Object) {
	b, isBinding := o.(*topology.Binding)
	if isBinding && b.Name == "" {
		return
	}
	if twin, ok := set.Put(o).(*topology.Binding); ok {
		b.Twins = append([]string{twin.Handle}, twin.Twins...)
	}
}

// completeVhosts adds the limits, and names the nodes.
func (r *Reader) completeVhosts(snap *topology.Snapshot) error {
	body, _ := r.body("vhost-limits")
	limits, err := definitions.Limits(body)
	for v := range topology.Each[*topology.Vhost](snap.Objects) {
		v.Limits = limits[v.Name]
	}
	var rows []struct {
		Nodes topology.Table `json:"cluster_state"`
	}
	body, _ = r.body("vhosts" + noStatistics)
	_ = json.Unmarshal(body, &rows)
	for _, row := range rows {
		if len(row.Nodes) > len(snap.Broker.Nodes) {
			snap.Broker.Nodes = row.Nodes.Keys()
		}
	}
	return garbled("vhost-limits", err)
}

// checkVisible makes sure that a hidden vhost does not read as an empty one. A
// listing leaves it out silently, but every vhost has a default exchange.
func (r *Reader) checkVisible(snap *topology.Snapshot, vhosts []string) error {
	if vhosts == nil {
		for id := range snap.Objects.Of(topology.KindVhost) {
			vhosts = append(vhosts, id.Name)
		}
	}
	for _, vhost := range vhosts {
		listed := snap.Objects.Has(topology.VhostID(vhost))
		if snap.Objects.Has(topology.ExchangeID(vhost, "")) || !listed && snap.Broker.Role.Has(topology.Monitoring) {
			continue
		}
		_, err := r.list(topology.KindExchange.Info(), vhost)
		switch {
		case errors.Is(err, topology.ErrDenied):
			return fmt.Errorf(`the vhost %q is hidden from the user %q; give the user a permission in it, even "^$" three times`, vhost, snap.Broker.User)
		case listed && !snap.Broker.Role.Has(topology.Administrator), err != nil && !errors.Is(err, topology.ErrNotFound):
			return fmt.Errorf("the vhost %q exists, but its contents could not be listed; try again", vhost)
		}
	}
	return nil
}
