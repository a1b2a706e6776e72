package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"rmqtf/plan"
	"rmqtf/topology"
)

// lifecycles has, for each kind, a block and a request that makes it drift. In
// both, NAME is the name of the vhost and of the user.
var lifecycles = map[topology.Kind]struct{ block, method, path, body, field string }{
	topology.KindVhost: {
		`vhost "NAME" {
		   description = "d"
		   tags        = ["b", "a"]
		   tracing     = false
		   limits      = { max-queues = 10, max-connections = -1 }
		 }`, "PUT", "vhost-limits/NAME/max-queues", `{"value":11}`, "limits.max-queues",
	},
	topology.KindUser: {
		`user "NAME" {
		   password = "pässword"
		   tags     = ["monitoring", "team"]
		   limits   = { max-channels = 5 }
		 }`, "DELETE", "user-limits/NAME/max-channels", "", "limits.max-channels",
	},
	topology.KindPermission: {
		`permission "NAME" {
		   configure = ""
		   write     = "^(?!amq\\.)"
		   read      = ".*"
		 }`, "PUT", "permissions/NAME/NAME", `{"configure":".*","write":"^(?!amq\\.)","read":".*"}`, "configure",
	},
	topology.KindTopicPermission: {
		`topic_permission "NAME" {
		   exchange = "a/b"
		   write    = "^{username}"
		   read     = ".*"
		 }`, "PUT", "topic-permissions/NAME/NAME", `{"exchange":"a/b","write":".*","read":".*"}`, "write",
	},
	topology.KindGlobalParameter: {
		`global_parameter "NAME" { value = { ports = [1, 2.5], empty = {}, big = 18446744073709551617 } }`,
		"PUT", "global-parameters/NAME", `{"value":"other"}`, "value",
	},
	topology.KindExchange: {
		`exchange "it" {
		   type      = "x-consistent-hash"
		   arguments = { hash-header = "id" }
		 }`, "REDECLARE", "exchanges/NAME/it", `{"type":"x-consistent-hash","durable":true,"arguments":{"hash-header":"other"}}`, "arguments.hash-header",
	},
	topology.KindQueue: {
		`queue "it" { arguments = { x-ratio = 1.0, x-tags = ["a", { b = true }] } }`,
		"REDECLARE", "queues/NAME/it", `{"durable":true,"arguments":{"x-ratio":1,"x-tags":["a",{"b":true}]}}`, "arguments.x-ratio",
	},
	topology.KindBinding: {
		`exchange "amq.fanout" {
		   binding { source = "amq.direct" }
		 }`, "DELETE", "bindings/NAME/e/amq.direct/e/amq.fanout/~", "", "",
	},
	topology.KindFederationUpstream: {
		`federation_upstream "it" {
		   definition = { uri = ["amqp://u:p@127.0.0.1:1"], message-ttl = 4294967296, consumer-tag = "t" }
		 }`, "PUT", "parameters/federation-upstream/NAME/it", `{"value":{"uri":["amqp://u:other@127.0.0.1:1"],"message-ttl":4294967296,"consumer-tag":"t"}}`, "definition.uri",
	},
	topology.KindParameter: {
		`parameter "it" {
		   component = "federation-upstream-set"
		   value     = [{ upstream = "one" }]
		 }`, "PUT", "parameters/federation-upstream-set/NAME/it", `{"value":[{"upstream":"two"}]}`, "value",
	},
	topology.KindOperatorPolicy: {
		`operator_policy "it" {
		   pattern    = "^a"
		   apply_to   = "queues"
		   definition = { max-length = 5 }
		 }`, "PUT", "operator-policies/NAME/it", `{"pattern":"^a","apply-to":"queues","definition":{"max-length":6}}`, "definition.max-length",
	},
	topology.KindPolicy: {
		`policy "it" {
		   pattern    = ""
		   priority   = -1
		   definition = { dead-letter-exchange = "" }
		 }`, "PUT", "policies/NAME/it", `{"pattern":"","priority":2,"definition":{"dead-letter-exchange":""}}`, "priority",
	},
	topology.KindShovel: {
		`shovel "it" {
		   definition = { src-uri = "amqp://127.0.0.1:1", src-queue = "a", dest-uri = "amqp://127.0.0.1:1", dest-exchange = "", reconnect-delay = 0 }
		 }`, "PUT", "parameters/shovel/NAME/it",
		`{"value":{"src-uri":"amqp://127.0.0.1:1","src-queue":"b","dest-uri":"amqp://127.0.0.1:1","dest-exchange":"","reconnect-delay":0}}`, "definition.src-queue",
	},
}

func TestEveryKind(t *testing.T) {
	t.Parallel()
	for _, kind := range topology.Kinds {
		t.Run(string(kind.Kind), func(t *testing.T) {
			t.Parallel()
			c, ok := lifecycles[kind.Kind]
			if !ok {
				t.Fatal("the kind has no entry in lifecycles")
			}
			n := shared(t)
			name := n.vhost(t)
			fill := strings.NewReplacer("NAME", name).Replace
			text := c.block
			if !kind.TopLevel {
				text = fmt.Sprintf("user \"NAME\" {}\nvhost \"NAME\" {\n%s\n}", text)
			}
			p := newProject(t, n).write("main.hcl", fill(text))
			only := func(d *plan.Document, actions ...plan.Action) plan.Entry {
				t.Helper()
				entries := slices.DeleteFunc(d.Changes, func(e plan.Entry) bool { return e.Kind != kind.Kind })
				if len(entries) != 1 || !slices.Contains(actions, entries[0].Action) {
					t.Fatalf("want one change of %v, got %+v", actions, entries)
				}
				return entries[0]
			}

			only(p.plan(), plan.Create)
			p.apply()

			if c.method == "REDECLARE" {
				n.api(t, "DELETE", fill(c.path))
				c.method = "PUT"
			}
			n.api(t, c.method, fill(c.path), c.body)
			if c.field == "" {
				only(p.plan(), plan.Create)
			} else if e := only(p.plan(), plan.Update, plan.Replace); len(e.Fields) != 1 || e.Fields[0].Name != c.field {
				t.Errorf("want a difference in %s alone, got %+v", c.field, e.Fields)
			}
			p.apply("--allow", "replace")

			// The object is deleted by itself, not along with its vhost.
			target := []string{"--destroy", "--target", string(kind.Kind) + ":*"}
			only(p.plan(target...), plan.Delete)
			p.apply(target...)
			only(p.plan(), plan.Create)
			p.apply("--destroy")
		})
	}
}

func TestPasswordHashes(t *testing.T) {
	t.Parallel()
	n := shared(t)
	name := n.vhost(t)
	defer n.api(t, "DELETE", "users/"+name)
	p := newProject(t, n)
	logsIn := func(password string) bool { return n.as(name, password).has(t, "whoami") }
	declare := func(attribute string) *project {
		return p.declare("user %q {\n tags = [\"management\"]\n %s\n}", name, attribute)
	}
	for _, algorithm := range []string{"sha256", "sha512", "md5"} {
		n.api(t, "PUT", "users/"+name, `{"password":"é","tags":"management","hashing_algorithm":"rabbit_password_hashing_`+algorithm+`"}`)
		declare(`password = "é"`).settled()
		var stored struct {
			Hash      string `json:"password_hash"`
			Algorithm string `json:"hashing_algorithm"`
		}
		n.get(t, "users/"+name, &stored)
		if declare(`password = "other"`).apply(); !logsIn("other") || logsIn("é") {
			t.Errorf("%s: the password was not changed", algorithm)
		}
		if declare(fmt.Sprintf("password_hash = %q\nhashing_algorithm = %q", stored.Hash, stored.Algorithm)).apply(); !logsIn("é") {
			t.Errorf("%s: the hash was not restored", algorithm)
		}
	}
	if declare(`password_hash = ""`).apply(); logsIn("é") {
		t.Error("an empty hash does not remove the password")
	}
}
