import json

import pytest

from triagate.cases import ModelId
from triagate.errors import Conflict
from triagate.serving.catalogue import Catalogue


def start(catalogue, version, alone):
    catalogue.offer({"m": version}, alone)
    return catalogue.wanted({"m"})["m"]


@pytest.mark.parametrize("alone", [True, False])
def test_a_restart_undoes_no_choice_and_a_new_bundle_serves(alone):
    catalogue = Catalogue()
    assert start(catalogue, "1", alone) == "1"
    assert start(catalogue, "2", alone) == "2"
    catalogue.roll_back(catalogue.before("m"), "chief")
    assert start(catalogue, "2", alone) == "1"
    catalogue.add(ModelId("m", "3"), "chief")
    assert start(catalogue, "2", alone) == "1"
    assert start(catalogue, "3", alone) == "3"


@pytest.mark.parametrize(("alone", "serves"), [(True, "1"), (False, "2")])
def test_an_old_command_line_counts_only_where_it_cannot_be_a_stragglers(alone, serves):
    catalogue = Catalogue()
    assert [start(catalogue, version, alone) for version in "121"] == ["1", "2", serves]


def test_a_model_of_another_command_line_is_served_only_once_an_admin_chose_it():
    catalogue = Catalogue()
    catalogue.offer({"a": "1"}, True)
    catalogue.offer({"b": "2"}, True)
    assert catalogue.wanted({"b"}) == {"b": "2"}
    assert catalogue.wanted({}) == {"a": "1", "b": "2"}
    catalogue.promote(ModelId("a", "1"), "chief")
    assert catalogue.wanted({"b"}) == {"a": "1", "b": "2"}


def test_each_change_names_who_made_it_and_rollbacks_go_further_back():
    catalogue, new = Catalogue(), ModelId("m", "2")
    catalogue.offer({"m": "1"}, True)
    events = catalogue.add(new, "ada") + catalogue.shadow("m", "2", "bo")
    events += catalogue.promote(new, "cy") + catalogue.promote(new, "cy")
    events += catalogue.roll_back(catalogue.before("m"), "di")
    assert [(e["type"], e["actor"], e["model"]["version"]) for e in map(json.loads, events)] == [
        ("model.loaded", "ada", "2"),
        ("model.shadowed", "bo", "2"),
        ("model.promoted", "cy", "2"),
        ("model.rolled_back", "di", "1"),
    ]
    with pytest.raises(Conflict):
        catalogue.before("m")
