@ cdecl AmdDxExtCreate(ptr ptr) create_extension
@ cdecl AmdDxExtCreate11(ptr ptr) create_extension
