// Each public header includes this first and `restore_macros.inc` last, so that it may come after the
// headers of Qt or Windows, whose macros have the names of plain words.
#pragma push_macro("forever")
#pragma push_macro("max")
#pragma push_macro("min")
#pragma push_macro("slots")
#pragma push_macro("small")
#undef forever
#undef max
#undef min
#undef slots
#undef small
