//! Rewrites WGSL for a [`LoopWitness`](crate::backend::LoopWitness).

use crate::source::wgsl_tokens;

/// The source with the body of `entry` moved to a function of its own, which `entry` calls before
/// it counts its last iterations in `binding`. `None` if the source has no such function.
///
/// A loop before each `return` would not do: lavapipe runs both sides of a branch, so a `return`
/// inside one of the kernel's loops would use up iterations without being taken.
pub(super) fn add(text: &str, entry: &str, binding: usize) -> Option<String> {
    let tokens: Vec<(usize, &str)> = wgsl_tokens(text).collect();
    let is_header = |three: &[(usize, &str)]| three.iter().map(|it| it.1).eq(["fn", entry, "("]);
    let mut rest = tokens[tokens.windows(3).position(is_header)? + 3..].iter().copied().peekable();

    // Only an entry point's parameters may have attributes, such as `@builtin(workgroup_id)`.
    let mut parameters = Vec::new();
    let (mut depth, mut in_attribute) = (0, false);
    let header_end = loop {
        let (at, token) = rest.next()?;
        match token {
            ")" if depth == 0 => break at + 1,
            ")" => depth -= 1,
            "(" => depth += 1,
            _ => {}
        }
        if token == "@" {
            rest.next();
            in_attribute = rest.peek()?.1 == "(";
        } else if in_attribute {
            in_attribute = depth > 0;
        } else {
            parameters.push(token);
        }
    };
    let names = parameters.windows(2).filter(|pair| pair[1] == ":").map(|pair| pair[0]);
    let (names, parameters) = (names.collect::<Vec<_>>().join(", "), parameters.join(" "));

    let (header, body) = text.split_at(header_end);
    Some(format!(
        "{header} {{ qconform_kernel({names}); qconform_count(); }} \
         fn qconform_kernel({parameters}) {body}
         @group(0) @binding({binding}) var<storage, read_write> qconform_words: array<atomic<u32>>;
         fn qconform_count() {{
             var done = 0u;
             while done < atomicLoad(&qconform_words[0]) {{ done++; }}
             atomicAdd(&qconform_words[1], done);
         }}"
    ))
}
