"""Lets an object pass where only arrays may: through the graphs of a tensor compiler."""

import os
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray


class _Ticket(bytearray):
    target: Any


_TICKETS: weakref.WeakValueDictionary[int, _Ticket] = weakref.WeakValueDictionary()


def make_handle(target: object) -> NDArray[np.int64]:
    """An array of one number, whose memory keeps `target` alive. `target` must not refer to it.

    The number is random, so a graph that another process saved finds nothing.
    """
    ticket = _Ticket(os.urandom(8))
    ticket.target = target
    handle = np.frombuffer(ticket, np.int64)
    _TICKETS[handle.item()] = ticket
    return handle


def target_of(number: int) -> Any:
    if (ticket := _TICKETS.get(number)) is None:
        raise ValueError(
            "this graph uses a KernelMap or LookupTable that no longer exists. Keep that object "
            "for as long as the graph, and trace again in each process."
        )
    return ticket.target
