"""Our short cuts deliver what Flower's own encoding does, and count the same bytes."""

import numpy as np
import pytest
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from fedstudy.federation import transport, wire
from fedstudy.federation.messages import distance, from_record, to_record, views_of

TYPES = st.sampled_from([np.float16, np.float32, np.float64, np.int8, np.int64, np.bool_])
ARRAYS = hnp.arrays(TYPES, hnp.array_shapes(min_dims=0, min_side=0, max_side=4))
# Few values, so that arrays and records are often equal and Flower sends them only once.
ALIKE = st.builds(np.full, st.sampled_from([3, 200]), st.sampled_from([0.0, 1.0]))
RECORDS = st.one_of(
    st.dictionaries(st.sampled_from(["w", "bias"]), ALIKE).map(to_record),
    st.dictionaries(st.just("n"), st.sampled_from([1, 2, 300, 0.5, [1, 2]])).map(MetricRecord),
    st.dictionaries(st.just("n"), st.sampled_from([1, True, "é", b"xy"])).map(ConfigRecord),
)
CONTENTS = st.dictionaries(st.sampled_from(["a", "b"]), RECORDS, min_size=1).map(RecordDict)


@pytest.fixture(autouse=True, scope="module")
def _identity():
    wire.act_as_server()


@settings(max_examples=60, derandomize=True, deadline=None)
@given(ARRAYS, st.booleans())
def test_arrays_are_stored_and_read_as_flower_does(array, transposed):
    array = array.T if transposed else array
    assert to_record({"w": array})["w"] == Array(np.asarray(array, order="C"))
    theirs = ArrayRecord({"w": Array(array)})
    for read in (from_record, views_of):
        np.testing.assert_array_equal(read(theirs)["w"], array, strict=True)
    assert from_record(theirs)["w"].flags.writeable


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(CONTENTS, min_size=1, max_size=25), st.randoms(use_true_random=False))
def test_a_batch_has_the_size_and_content_that_flower_gives_it(contents, random):
    nodes = [2, 3, 127, 128, 20_000]
    messages = [Message(random.choice(contents), random.choice(nodes), "train") for _ in range(45)]
    messages += [wire.dropped_out(messages[0], reason) for reason in ("late", "very late")]
    delivery = transport.deliver(messages)
    expected = [wire.transmit(message) for message in messages]
    assert delivery.size == sum(size for _, size in expected)
    for ours, (theirs, _) in zip(delivery.messages[:45], expected, strict=False):
        assert ours.content == theirs.content
        assert ours.metadata.dst_node_id == theirs.metadata.dst_node_id
    assert delivery.messages[-1].error.reason == "very late"
    assert len({message.metadata.message_id for message in delivery.messages}) == len(messages)


def test_equal_chunks_of_one_large_array_are_counted_once():
    varied = np.arange(wire.CHUNK_BYTES * 3 // 4, dtype=np.float32)
    arrays = [varied, varied, np.zeros_like(varied)]
    messages = [Message(RecordDict({"a": to_record({"w": w})}), 2, "train") for w in arrays]
    sizes = [wire.transmit(message)[1] for message in messages]
    assert sizes[2] < sizes[0] - wire.CHUNK_BYTES
    assert transport.deliver(messages).size == sum(sizes)


def test_what_was_sent_is_safe_from_later_changes():
    content = RecordDict({"a": to_record({"w": np.ones(2)}), "c": ConfigRecord({"list": [1]})})
    (arrived,) = transport.deliver([Message(content, 2, "train")]).messages
    content["a"]["w"].data = b""
    content["c"]["list"].append(2)
    assert from_record(arrived.content["a"])["w"].tolist() == [1, 1]
    assert arrived.content["c"]["list"] == [1]


@pytest.mark.parametrize(("count", "encoded"), [(1, 1), (20, 20), (100, 20)])
def test_the_time_is_scaled_from_a_sample(monkeypatch, count, encoded):
    """By this clock, the first message takes 5 seconds and each other one 1."""
    ticks = [0, 5] + [0, 1] * (encoded - 1)
    monkeypatch.setattr(transport, "perf_counter", lambda: ticks.pop(0))
    content = RecordDict({"a": to_record({"w": np.ones(2)})})
    delivery = transport.deliver([Message(content, 2, "train") for _ in range(count)])
    assert delivery.seconds == pytest.approx(5 + count - 1)
    assert not ticks


def test_a_distance_does_not_overflow():
    start = {"w": np.zeros(2, np.float32), "b": np.zeros((), np.float32)}
    moved = {"w": np.array([0, 3e30], np.float32), "b": np.array(4e30, np.float32)}
    assert distance(moved, start) == pytest.approx(5e30)


@pytest.mark.parametrize("name", ["reply_to_message_ids", "message_ids", None])
def test_replies_are_pulled_by_either_of_flowers_names_or_all_at_once(lab, name):
    with lab.simulation() as simulation:
        grid = simulation.grid
        sent = grid.push_messages(simulation.begin_round(1))
        assert grid.pull_messages([]) == []
        replies = grid.pull_messages(**{name: sent[:2]} if name else {})
    answered = [reply.metadata.reply_to_message_id for reply in replies]
    assert answered == (sent[:2] if name else sent)
