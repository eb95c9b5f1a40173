//! Matches a manifest's `set` to the scalars that a kernel declares, and gives values their types.

use std::collections::BTreeSet;

use crate::backend::{Home, Interface, Number, Scalar, ScalarKind};
use crate::case::Var;
use crate::formula::{Formula, Setting};
use crate::input_error::{InputError, Place, Placed, nearest};
use crate::job::{Call, Item};

/// For each of the interface's scalars, the key of `set` that gives its value. A scalar in a buffer
/// that holds something other than `params` has none.
pub(super) fn keys(interface: &Interface, call: &Call) -> Result<Vec<Option<String>>, InputError> {
    let is_passed = |scalar: &Scalar| match scalar.home {
        Home::Binding(index) => call.bind.value[index] == [Item::Params],
        Home::Push | Home::Argument(_) => true,
    };
    let key = |scalar: &Scalar| {
        let has_offset = !matches!(scalar.home, Home::Argument(_));
        let by_offset = has_offset.then(|| format!("@{}", scalar.offset));
        let candidates = [Some(scalar.name.clone()), by_offset, Some("*".to_owned())];
        let found = candidates.into_iter().flatten().find(|key| call.set.contains_key(key));
        found.ok_or_else(|| no_value(scalar, interface, call))
    };
    interface
        .scalars
        .iter()
        .map(|scalar| is_passed(scalar).then(|| key(scalar)).transpose())
        .collect()
}

/// The scalars of `params` buffers that the kernel declares as arrays of open length, each with its key
/// of `set`. Such an array goes on for as long as `set` names something in each item.
pub(super) fn of_open_arrays(
    interface: &Interface,
    call: &Call,
) -> Result<Vec<(Scalar, String)>, InputError> {
    let mut keyed = Vec::new();
    for binding in
        interface.bindings.iter().filter(|binding| call.bind.value[binding.index] == [Item::Params])
    {
        let is_named =
            |&index: &usize| binding.item(index).any(|scalar| call.set.contains_key(&scalar.name));
        for scalar in (0..).take_while(is_named).flat_map(|index| binding.item(index)) {
            let key = [&scalar.name, "*"].into_iter().find(|key| call.set.contains_key(*key));
            let key = key.ok_or_else(|| no_value(&scalar, interface, call))?.to_owned();
            keyed.push((scalar, key));
        }
    }
    Ok(keyed)
}

fn no_value(scalar: &Scalar, interface: &Interface, call: &Call) -> InputError {
    let name = label(scalar);
    let message = format!("the kernel's scalar `{name}` has no value");
    let declared: BTreeSet<&str> = interface.scalars.iter().map(|s| s.name.as_str()).collect();
    let spare = call.set.keys().map(String::as_str).filter(|key| !declared.contains(key));
    match nearest(&name, spare) {
        Some(near) => InputError::new(message, call.set[near].place.as_ref())
            .help(format!("`{near}` is set; did you mean `{name}`?")),
        None => InputError::new(message, call.bind.place.as_ref())
            .help(format!("give it one in `set`, such as `\"{name}\" = \"blocks\"`")),
    }
}

/// The scalar's name, or its offset where it has none.
pub(crate) fn label(scalar: &Scalar) -> String {
    if scalar.name.is_empty() { format!("@{}", scalar.offset) } else { scalar.name.clone() }
}

/// The value of a formula, or the error at its place.
pub(super) fn evaluate(
    formula: &Formula,
    place: Option<&Place>,
    variables: &dyn Fn(Var) -> Option<i64>,
) -> Result<i64, InputError> {
    formula.eval(variables).map_err(|error| {
        if formula.variables().any(|var| var == Var::Subgroup && variables(var).is_none()) {
            let message = "`subgroup` has no value, since this device's driver does not tell the \
                           size of its subgroups; write the number that your host uses";
            return InputError::new(message, place);
        }
        if formula.variables().any(|var| var == Var::Scale) {
            return InputError::new(
                "`scale` is no integer, so it can only be the whole value of a scalar",
                place,
            );
        }
        let values: BTreeSet<_> = formula.variables().collect();
        let values =
            values.into_iter().filter_map(|var| Some(format!("{var} = {}", variables(var)?)));
        let values = values.collect::<Vec<_>>().join(", ");
        let error = InputError::new(error.to_string(), place);
        if values.is_empty() {
            error
        } else {
            error.help(format!(
                "here {values}; `multiple` rules out shapes that the kernel does not take"
            ))
        }
    })
}

/// The value of a setting.
pub(super) fn number(
    setting: &Placed<Setting>,
    variables: &dyn Fn(Var) -> Option<i64>,
) -> Result<Number, InputError> {
    match &setting.value {
        Setting::Float(value) => Ok(Number::Float(*value)),
        Setting::Formula(formula) => {
            evaluate(formula, setting.place.as_ref(), variables).map(Number::Int)
        }
    }
}

/// The bits of `number` in the scalar's type, or why it does not fit there.
pub(super) fn encode(scalar: &Scalar, number: Number) -> Result<u64, String> {
    let bits = scalar.bytes as u32 * 8;
    let float = |value: f64| match scalar.bytes {
        2 => half::f16::from_f64(value).to_bits().into(),
        4 => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    };
    let integer = |value: i64, letter: char, least: i128| {
        if (least..least + (1 << bits)).contains(&value.into()) {
            Ok(value as u64 & (u64::MAX >> (64 - bits)))
        } else {
            Err(format!("{value} does not fit `{}`, whose type is {letter}{bits}", label(scalar)))
        }
    };
    match (scalar.kind, number) {
        (ScalarKind::Float, Number::Float(value)) => Ok(float(value)),
        (ScalarKind::Float, Number::Int(value)) => Ok(float(value as f64)),
        (ScalarKind::Unsigned, Number::Int(value)) => integer(value, 'u', 0),
        (ScalarKind::Signed, Number::Int(value)) => integer(value, 'i', -(1 << (bits - 1))),
        (_, Number::Float(value)) => {
            Err(format!("{value:?} does not fit `{}`, which is an integer", label(scalar)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(kind: ScalarKind, bytes: usize, number: Number) -> Result<u64, String> {
        encode(&Scalar { name: "n".into(), home: Home::Push, offset: 0, bytes, kind }, number)
    }

    #[test]
    fn a_value_takes_the_type_of_its_scalar() {
        assert_eq!(check(ScalarKind::Signed, 2, Number::Int(-2)), Ok(0xfffe));
        assert_eq!(check(ScalarKind::Unsigned, 8, Number::Int(i64::MAX)), Ok(u64::MAX / 2));
        assert_eq!(check(ScalarKind::Float, 4, Number::Int(1)), Ok(0x3f80_0000));
        assert_eq!(check(ScalarKind::Float, 2, Number::Float(0.5)), Ok(0x3800));
    }

    #[test]
    fn a_value_is_never_truncated() {
        let error = check(ScalarKind::Unsigned, 1, Number::Int(256)).unwrap_err();
        assert_eq!(error, "256 does not fit `n`, whose type is u8");
        assert!(check(ScalarKind::Unsigned, 4, Number::Int(-1)).is_err());
        assert!(check(ScalarKind::Signed, 1, Number::Int(128)).is_err());
        assert!(check(ScalarKind::Signed, 4, Number::Float(1.5)).is_err());
    }
}
