// A tree of puppets on the thread pool.
#pragma once

#include "support.hpp"

namespace test {

template <class Tree>
struct pooled : world {
    explicit pooled(std::size_t threads = 2) : runtime({.threads = threads, .observer = events}) {
        tree = runtime.start<Tree>().value();
        story();
    }

    template <cp::fixed_string Path>
    auto at() const {
        return tree.template find<Path>();
    }

    cp::runtime runtime;
    cp::handle<Tree> tree;
};

}  // namespace test
