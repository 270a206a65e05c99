from tenantbleed.coordinator.backlog import MOST_LISTED, Backlog
from tenantbleed.model.episodes import FIRST_STANDING
from tenantbleed.model.recovery import Leftover


def test_a_leftover_waits_for_its_write_to_show_and_is_tried_three_times_beside_the_load():
    backlog, leftover = Backlog(window=1.0), Leftover(7, [0])
    backlog.add(leftover, now=0)
    tried = []
    for now in range(1000):
        if due := backlog.due(now):
            tried.append(now)
            backlog.cleaned(due, due, now)
    assert tried == [1, 6, 31]
    assert backlog.everything() == [leftover]


def test_standing_records_stay_until_the_end():
    backlog, standing = Backlog(window=1.0), Leftover(FIRST_STANDING, [0], {0: "id"})
    backlog.add(standing, now=0)
    assert (backlog.due(100), backlog.everything()) == ([], [standing])
    backlog.cleaned([standing], [], now=100)
    assert not backlog.everything()


def test_what_there_is_no_room_to_list_is_still_counted():
    backlog = Backlog(window=0)
    for serial in range(MOST_LISTED + 10):
        backlog.add(Leftover(serial, [0, 1]), now=0)
    assert (len(backlog.everything()), backlog.given_up) == (MOST_LISTED, 20)
