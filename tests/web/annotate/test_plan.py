from itertools import combinations

import numpy as np
import pytest

from raterseg.web.annotate.plan import Turn, plan_queues


def firsts(queue):
    return [turn.image for turn in queue if turn.kind == "first"]


@pytest.mark.parametrize(("images", "people"), [(200, 4), (200, 20), (30, 2), (7, 5), (1, 3), (40, 1)])
def test_every_image_is_drawn_every_pair_meets_and_the_work_is_even(images, people):
    queues = plan_queues(images, {}, range(people), 0.2, 0.05)
    drawn = np.bincount([image for queue in queues.values() for image in firsts(queue)], minlength=images)
    shared = -(-images // 5)
    assert (drawn.min() >= 1, (drawn > 1).sum()) == (True, shared * (people > 1))
    for first, second in combinations(queues.values(), 2):
        assert len(set(firsts(first)) & set(firsts(second))) >= min(5, shared)
    sizes = [len(firsts(queue)) for queue in queues.values()]
    assert max(sizes) - min(sizes) <= 2
    for queue, size in zip(queues.values(), sizes, strict=True):
        assert len(set(firsts(queue))) == size
        repeats = [place for place, turn in enumerate(queue) if turn.kind == "repeat"]
        assert len(repeats) == max(round(0.05 * size), size > 1)
        assert all(place - queue.index(Turn(queue[place].image)) > min(10, size // 2) for place in repeats)


def test_without_overlap_or_repeats_each_image_is_drawn_once():
    queues = plan_queues(10, {}, [1, 2, 3], 0, 0)
    assert sorted(turn.image for queue in queues.values() for turn in queue) == list(range(10))


@pytest.mark.parametrize("seed", range(5))
def test_a_newcomer_meets_everyone_and_never_draws_what_they_practised_on(seed):
    rng, queues = np.random.default_rng(seed), plan_queues(60, {}, [1, 2, 3], 0.2, 0.1)
    fixed = {r: [Turn(t.image, t.kind, True) for t in queue[: rng.integers(1, 20)]] for r, queue in queues.items()}
    fixed[4] = [Turn(0, "practice"), Turn(5, "practice")]
    later = plan_queues(70, fixed, [2, 3, 4], 0.2, 0.1)
    whole = {rater: firsts([*fixed[rater], *later.get(rater, ())]) for rater in fixed}
    assert set().union(*whole.values()) == set(range(70))
    assert all(len(set(images)) == len(images) for images in whole.values())
    assert not {0, 5} & {turn.image for turn in later[4]}
    assert all(len(set(whole[4]) & set(whole[other])) >= 5 for other in (2, 3))
