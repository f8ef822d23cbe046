"""Dependencies, checked by running small programs whose values spell out how they were made."""

import random

from ctx_magic.provenance.dependencies import Work, needed_by, unexplained

NAMES = "abcd"


def some_work(rng, code):
    uses, makes = (set(rng.sample(NAMES, rng.randint(0, 2))) for _ in range(2))
    return Work(code, uses, makes, {name for name in sorted(uses) if rng.random() < 0.2})


def again(work):
    return Work(work.code, work.uses, work.makes, work.may_alter)


def seen(order):
    values, found = dict.fromkeys(NAMES, ""), {}
    for work in order:
        found[work] = {name: values[name] for name in sorted(work.uses)}
        for name in work.makes | work.may_alter:
            values[name] = str(hash(f"{work.code}{found[work]}"))
    return found


def test_what_is_needed_gives_the_wanted_work_the_same_values():
    for seed in range(300):
        rng = random.Random(seed)
        order = [some_work(rng, str(number)) for number in range(8)]
        wanted = rng.choice(order)
        needed = needed_by({wanted}, order)
        assert seen(work for work in order if work in needed)[wanted] == seen(order)[wanted]
        assert needed.isdisjoint(order[order.index(wanted) + 1 :])


def test_work_is_unexplained_just_where_the_page_would_give_it_other_values():
    outcomes = set()
    for seed in range(300):
        rng = random.Random(seed)
        page = [Work("setup", makes=set(NAMES)), *(some_work(rng, str(n)) for n in range(4))]
        extra = rng.choices([*page, some_work(rng, "deleted")], k=rng.randint(0, 4))
        ran = [*page, *map(again, extra)]
        last = {work.code: work for work in ran}
        order = [last[work.code] for work in page]
        real, clean = seen(ran), seen(order)
        differing = {work for work in order if real[work] != clean[work]}
        assert unexplained(ran, order).keys() == differing
        outcomes.add(bool(differing))
    assert outcomes == {True, False}
