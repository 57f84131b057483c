/* Stands in for each of Weft's libraries where only finding and loading them is tested. */
int weft_stub_library;
