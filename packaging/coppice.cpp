// The one file that compiles the core, for the targets with separate compilation.
#include <coppice/src.hpp>
