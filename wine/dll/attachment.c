/* The COM object behind an Attachment. */

#include "dll.h"

static ULONG WINAPI add_ref(IUnknown *self) { return InterlockedIncrement(&((Attachment *)self)->references); }

static ULONG WINAPI release(IUnknown *self) {
    Attachment *attachment = (Attachment *)self;
    ULONG left = InterlockedDecrement(&attachment->references);
    if (left == 0) {
        if (attachment->clean_up)
            attachment->clean_up(attachment);
        free(attachment);
    }
    return left;
}

static HRESULT WINAPI query_interface(IUnknown *self, REFIID id, void **out) {
    *out = IsEqualIID(id, &IID_IUnknown) ? self : NULL;
    return *out ? (add_ref(self), S_OK) : E_NOINTERFACE;
}

void *new_attachment(size_t size, void (*clean_up)(void *self)) {
    static const IUnknownVtbl methods = {query_interface, add_ref, release};
    Attachment *attachment = calloc(1, size);
    if (attachment)
        *attachment = (Attachment){{&methods}, 1, clean_up};
    return attachment;
}

void *retain(void *object) {
    IUnknown_AddRef((IUnknown *)object);
    return object;
}

void release_variable(void *variable) {
    IUnknown *object = *(IUnknown **)variable;
    if (object)
        IUnknown_Release(object);
}
