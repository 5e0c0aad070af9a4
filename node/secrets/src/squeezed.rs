//! A view of a text that is the same however it was wrapped.

/// Drops what line wrapping, `xxd` and UTF-16 put between the characters of a value, and
/// puts the rest in lower case.
pub fn squeeze(bytes: &[u8]) -> Vec<u8> {
    let mut squeezed = vec![0; bytes.len()];
    let mut length = 0;
    // Every byte is written, and a filler is then overwritten. A loop with a branch, as `retain`
    // has, is slower: in prose, the processor mispredicts it at every word.
    for &byte in bytes {
        squeezed[length] = byte;
        length += usize::from(!is_filler(byte));
    }
    squeezed.truncate(length);
    squeezed.make_ascii_lowercase();
    squeezed
}

/// Whether squeezing drops `byte`: a space, or a control byte below it.
pub const fn is_filler(byte: u8) -> bool {
    byte <= b' '
}
