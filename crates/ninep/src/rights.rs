//! Descriptors that travel with bytes on a unix socket.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

/// The most that one message carries. The kernel closes any more.
const MAX_DESCRIPTORS: usize = 8;

/// One `recv`, which adds to `descriptors` those that came with the bytes.
///
/// nix will not list a control message that was cut short, and what it holds would then stay open for good.
pub fn receive(socket: BorrowedFd, into: &mut [u8], descriptors: &mut Vec<OwnedFd>) -> io::Result<usize> {
    let mut control = [0u64; (size_of::<libc::cmsghdr>() + MAX_DESCRIPTORS * size_of::<RawFd>()).div_ceil(8)];
    let mut bytes = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
    // SAFETY: the struct is integers and pointers, which may be null.
    let mut message: libc::msghdr = unsafe { std::mem::zeroed() };
    (message.msg_iov, message.msg_iovlen) = (&raw mut bytes, 1);
    (message.msg_control, message.msg_controllen) = (control.as_mut_ptr().cast(), size_of_val(&control) as _);
    // SAFETY: the kernel writes only within `into` and `control`.
    let count = unsafe { libc::recvmsg(socket.as_raw_fd(), &mut message, libc::MSG_CMSG_CLOEXEC) };
    let count = usize::try_from(count).map_err(|_| io::Error::last_os_error())?;
    // SAFETY: the kernel wrote the header, if there is one, and as many new descriptors as its length says. No option is
    // set that would put another control message first.
    unsafe {
        let header = libc::CMSG_FIRSTHDR(&message);
        if !header.is_null() && ((*header).cmsg_level, (*header).cmsg_type) == (libc::SOL_SOCKET, libc::SCM_RIGHTS) {
            let (first, end) = (libc::CMSG_DATA(header), header.cast::<u8>().add((*header).cmsg_len as _));
            let numbers =
                std::slice::from_raw_parts(first.cast(), end.offset_from_unsigned(first) / size_of::<RawFd>());
            descriptors.extend(numbers.iter().map(|&number| OwnedFd::from_raw_fd(number)));
        }
    }
    Ok(count)
}
