// The same program as ../compile/ping_pong.cpp on CAF 0.17, for timing the compiler.
#include <caf/all.hpp>

caf::behavior player(caf::event_based_actor* self) {
  return {[=](const caf::actor& other, int left) {
    if (left > 0) self->send(other, caf::actor{self}, left - 1);
    if (left <= 1) self->quit();
  }};
}

int main() {
  caf::actor_system_config config;
  caf::actor_system system{config};
  caf::anon_send(system.spawn(player), system.spawn(player), 1000);
}
