//! Full-width forms, which a model reads as it does their ASCII twins.

const FULL_WIDTH_OFFSET: u32 = 0xfee0;

/// The ASCII twin of a full-width form, and any other character as it is.
pub(super) fn narrow(character: char) -> char {
    let twin = match character {
        '\u{ff01}'..='\u{ff5e}' => char::from_u32(u32::from(character) - FULL_WIDTH_OFFSET),
        _ => None,
    };
    twin.unwrap_or(character)
}
