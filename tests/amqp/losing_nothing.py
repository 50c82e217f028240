"""amqp_shovel loses no message, whatever the source, the restarts, the message or the link."""
import functools
import time

import pika

from proxy import Proxy
from rabbit import LARGEST_BODY, losses_and_repeats, numbered, wait_until
from shovel_case import ShovelCase, rabbit

FULL_AT_5 = {"queue_type": "classic", "max_length": 5, "overflow": "reject-publish"}


def displacement(sent, found):
    places = {body: place for place, body in enumerate(sent)}
    return max(abs(places[body] - place) for place, body in enumerate(found))


class losing_nothing(ShovelCase):
    @classmethod
    def setUpClass(cls):
        rabbit.add_user("stranger")

    def wait_until_at_rest(self, count):
        wait_until(lambda: rabbit.length(self.source) + rabbit.length(self.destination) >= count,
                   "none is lost", seconds=10)

    def restart_often(self, times, count, *options, kills=False):
        for _ in range(times):
            with self.running(*options) as run:
                time.sleep(0.4)
                if kills:
                    run.kill()
                    run.wait()
            self.wait_until_at_rest(count)

    def take_slowly(self, count, *options):
        """It takes a few at a time, so the destination is full at times."""
        found = []
        with self.running(*options):
            while len(found) < count:
                method, _, body = rabbit.channel.basic_get(self.destination, auto_ack=True)
                found += [body] if method else []
                time.sleep(0.02 if len(found) % 40 == 0 else 0)
        return found

    def test_an_auto_delete_source_outlives_every_end_of_the_shovel(self):
        rabbit.declare(self.source, auto_delete=True, queue_type="classic")
        rabbit.declare(self.destination, queue_type="classic")
        rabbit.fill(self.source, sent := numbered(5000))
        self.finish("--delete-after", "1500")
        self.assertEqual(rabbit.length(self.source), 3500)
        with self.running():
            self.wait_for(len(sent))
            rabbit.channel.basic_publish("", self.source, b"late")
            self.wait_for(len(sent) + 1)
        self.assertEqual(rabbit.length(self.source), 0)
        self.assertEqual(rabbit.bodies(self.destination), sent + [b"late"])

    def test_it_keeps_a_consumer_on_a_queue_that_it_may_not_examine(self):
        rabbit.add_user("humble", configure="")
        rabbit.declare(self.source, auto_delete=True, queue_type="classic")
        rabbit.declare(self.destination, queue_type="classic")
        rabbit.fill(self.source, sent := numbered(5000))
        with self.running(source=rabbit.uri(user="humble")):
            self.wait_for(len(sent))
        self.assertEqual(rabbit.bodies(self.destination), sent)

    def test_a_source_does_not_expire_while_the_destination_is_awaited(self):
        for kind in ["classic", "quorum"]:
            self.source, self.destination = f"expiring.{kind}.in", f"expiring.{kind}.out"
            rabbit.declare(self.source, queue_type=kind, expires=1500)
            rabbit.fill(self.source, sent := numbered(20))
            with self.running():
                time.sleep(3 if kind == "classic" else 6)
                rabbit.declare(self.destination)
                self.wait_for(len(sent))

    def test_it_neither_loses_its_place_as_the_single_consumer_nor_takes_anothers(self):
        for auto_delete in [False, True]:
            self.source, self.destination = f"single.{auto_delete}.in", f"single.{auto_delete}.out"
            rabbit.declare(self.source, auto_delete, queue_type="classic", single_active_consumer=True)
            rabbit.declare(self.destination)
            with pika.BlockingConnection(pika.URLParameters(rabbit.uri())) as other:
                consume = functools.partial(other.channel().basic_consume, self.source, lambda *_: None)
                auto_delete and consume()
                with self.running():
                    time.sleep(0.5)
                    auto_delete or consume()
                    for body in numbered(300):
                        rabbit.channel.basic_publish("", self.source, body)
                    time.sleep(0.5) if auto_delete else self.wait_for(300)
            self.assertEqual(rabbit.length(self.destination), 0 if auto_delete else 300)

    def test_a_long_name_hides_no_low_delivery_limit(self):
        self.source = "long" * 50
        sent = self.prepare(numbered(20), delivery_limit=2, **FULL_AT_5)
        self.restart_often(5, len(sent), "--ordered")

    def test_an_unroutable_message_whose_headers_the_broker_sorts_is_recognised(self):
        self.prepare([])
        rabbit.channel.exchange_declare("sorting")
        rabbit.fill(self.source, [b"copy"], headers={"CC": ["nobody"], "tenant": "a"})
        self.assertIn("it has no route", self.finish("--to-exchange", "sorting", "--delete-after", "queue-length", status=3))

    def test_stops_at_a_full_destination_use_up_no_delivery_limit(self):
        for limit, options in [(0, []), (1, ["--prefetch", "50"]), (2, ["--ordered"])]:
            self.source, self.destination = f"stops.{limit}.in", f"stops.{limit}.out"
            sent = self.prepare(numbered(60), delivery_limit=limit, **FULL_AT_5)
            self.restart_often(limit + 2, len(sent), *options)
            self.assertEqual(sorted(rabbit.bodies(self.destination) + rabbit.bodies(self.source)), sorted(sent))

    def test_kills_use_up_no_delivery_limit_that_a_policy_sets(self):
        rabbit.control("set_policy", "low", f"^{self.source}$", '{"delivery-limit": 2}', "--apply-to", "queues")
        rabbit.declare(self.source, queue_type="quorum")
        rabbit.declare(self.destination, **FULL_AT_5)
        rabbit.fill(self.source, sent := numbered(60), message_id="kept", headers={"tenant": "zoë"})
        self.restart_often(6, len(sent), kills=True)
        found = rabbit.take(self.destination) + rabbit.take(self.source)
        self.assertEqual({body for body, _ in found}, set(sent))
        self.assertEqual({(each.message_id, each.headers["tenant"]) for _, each in found}, {("kept", "zoë")})

    def fill_around_unmovable_ones(self, delivery_limit):
        """Returns the movable ones. The broker adds x-death to a header that nearly fills a frame."""
        sent = self.prepare(numbered(400)[:100], delivery_limit=delivery_limit)
        expiring = self.source + ".expiring"
        rabbit.declare(expiring, queue_type="classic", message_ttl=0, dead_letter_exchange="",
                       dead_letter_routing_key=self.source)
        rabbit.channel.basic_publish("", expiring, b"large header", pika.BasicProperties(headers={"trace": "x" * 130_900}))
        wait_until(lambda: rabbit.length(self.source) == 101, "it has expired")
        rabbit.fill(self.source, numbered(400)[100:200])
        rabbit.fill(self.source, [b"signed"], user="stranger", user_id="stranger", message_id="order-17")
        rabbit.fill(self.source, numbered(400)[200:])
        return sent + numbered(400)[100:]

    def test_a_message_that_cannot_be_moved_is_kept_and_named_and_repeats_no_other(self):
        sent = self.fill_around_unmovable_ones(delivery_limit=20)
        log = self.finish("--delete-after", "queue-length", status=3)
        self.assertEqual(rabbit.bodies(self.destination), sent)
        self.assertRegex(log, "begins 'large header', cannot be moved: its headers are larger")
        self.assertRegex(log, "the id 'order-17'.* cannot be moved: .*user_id")
        self.assertIn("400 moved", log)
        self.assertIn("2 cannot be moved", log)
        wait_until(lambda: rabbit.length(self.source) == 2, "both are back")

    def test_a_body_over_the_destinations_limit_is_sent_only_once(self):
        sent = self.prepare(numbered(300))
        rabbit.fill(self.source, [b"x" * LARGEST_BODY] + (later := numbered(600)[300:]))
        set_limit = "persistent_term:put(max_message_size, {0}), application:set_env(rabbit, max_message_size, {0}).".format
        rabbit.control("eval", set_limit(100_000))
        self.addCleanup(rabbit.control, "eval", set_limit(LARGEST_BODY))
        with Proxy(rabbit.port) as link, self.running(to=rabbit.uri(port=link.port)):
            self.wait_for(600)
            time.sleep(2)
        self.assertEqual(self.log.count("is larger than"), 1, self.log)
        self.assertLess(link.bytes_sent, 1.5 * LARGEST_BODY)
        self.assertEqual(rabbit.bodies(self.destination), sent + later)
        wait_until(lambda: rabbit.length(self.source) == 1, "it is back")

    def test_a_message_that_cannot_be_moved_outlasts_its_delivery_limit(self):
        sent = self.fill_around_unmovable_ones(delivery_limit=2)
        for _ in range(5):
            self.finish("--delete-after", "queue-length", status=3)
            self.wait_until_at_rest(len(sent) + 2)
        self.assertEqual(rabbit.bodies(self.destination), sent)
        kept = dict(rabbit.take(self.source))
        self.assertEqual(kept[b"signed"].headers["x-original-user-id"], "stranger")
        self.assertEqual(len(kept[b"large header"].headers["trace"]), 130_900)

    def test_more_unmovable_messages_than_a_window_hold_up_no_other(self):
        self.prepare([], queue_type="classic")
        rabbit.fill(self.source, numbered(1200), user="stranger", user_id="stranger")
        rabbit.fill(self.source, sent := [b"movable"] * 10)
        self.assertIn("1200 cannot be moved", self.finish("--delete-after", "queue-length", status=3))
        self.assertEqual(rabbit.bodies(self.destination), sent)

    def test_an_unmovable_message_is_given_back_before_the_brokers_ack_timeout(self):
        self.prepare([], delivery_limit=0)
        rabbit.channel.exchange_declare("unbound")
        rabbit.fill(self.source, [b"unroutable"])
        with self.running("--to-exchange", "unbound", "--ack-timeout", "1"):
            time.sleep(2)
        self.assertRegex(self.log, r"; [2-9] put back")
        self.assertEqual(rabbit.bodies(self.source), [b"unroutable"])

    def test_a_slow_link_outlasts_the_heartbeats_and_repeats_nothing(self):
        sent = self.prepare([b"x" * 1_000_000], delivery_limit=0)
        with Proxy(rabbit.port, rate=250_000) as link:
            self.finish("--delete-after", "1", to=rabbit.uri("?heartbeat=1", port=link.port))
        self.assertEqual(link.connections, 1)
        self.assert_moved(sent)

    def test_a_destination_that_is_full_at_times_gets_them_nearly_in_order(self):
        sent = self.prepare(numbered(3000), queue_type="classic", max_length=100, overflow="reject-publish")
        found = self.take_slowly(len(sent))
        self.assertEqual(losses_and_repeats(sent, found), (0, 0))
        self.assertLess(displacement(sent, found), 64)

    def test_ordered_keeps_the_order_exactly_and_through_restarts(self):
        sent = self.prepare(numbered(300), **FULL_AT_5)
        self.restart_often(4, len(sent), "--ordered")
        self.assertEqual(self.take_slowly(len(sent), "--ordered"), sent)
