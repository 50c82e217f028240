/* lock.hpp and lock.ipp, with three threads that take it again and again.
 * Never two holders, and whoever is first in line gets it.
 *
 * fault SPLIT_EXCHANGE: the exchange is a load and then a store
 * fault NO_RIGHT_OF_WAY: try_acquire ignores the claim
 * fault LINE_KEPT: the contender does not let the next one into the line
 */
bool held, claimed, line;
byte holders;

inline exchange() {
#ifdef SPLIT_EXCHANGE
    got = !held; held = true
#else
    atomic { got = !held; held = true }
#endif
}

inline try_acquire() {
    if
#ifdef NO_RIGHT_OF_WAY
    :: exchange()
#else
    :: !claimed -> exchange()
    :: else -> got = false
#endif
    fi
}

bool waits;  /* Thread 0 is inside acquire. */

active [3] proctype thread() {
    bool got;
    do
    ::  try_acquire();
        if :: !got && !held -> try_acquire() :: else fi;
        if
        :: !got ->
            atomic { !line -> line = true };
            claimed = true;
            if :: _pid == 0 -> waits = true :: else fi;
            do :: !got && !held -> exchange() :: got -> break od;
            if :: _pid == 0 -> waits = false :: else fi;
            claimed = false;
#ifndef LINE_KEPT
            line = false
#endif
        :: else
        fi;
        holders++; assert(holders == 1); holders--;
        held = false
    od
}

ltl served { [] ((waits -> <> !waits) && (line -> <> !line)) }
