//! Least squares with several variables.

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The weights of the columns whose sum is nearest to `values`, or else the first column that
/// those before it already explain. It uses modified Gram-Schmidt.
pub fn least_squares(columns: &[Vec<f64>], values: &[f64]) -> Result<Vec<f64>, usize> {
    let (mut basis, mut triangle): (Vec<Vec<f64>>, Vec<Vec<f64>>) = Default::default();
    let project = |basis: &[Vec<f64>], rest: &mut [f64]| -> Vec<f64> {
        let remove = |unit: &Vec<f64>| {
            let share = dot(unit, rest);
            rest.iter_mut().zip(unit).for_each(|(value, unit)| *value -= share * unit);
            share
        };
        basis.iter().map(remove).collect()
    };
    for (index, column) in columns.iter().enumerate() {
        let mut rest = column.clone();
        let mut shares = project(&basis, &mut rest);
        let length = dot(&rest, &rest).sqrt();
        if length <= 1e-3 * dot(column, column).sqrt() {
            return Err(index);
        }
        shares.push(length);
        triangle.push(shares);
        basis.push(rest.iter().map(|value| value / length).collect());
    }
    let mut weights = project(&basis, &mut values.to_vec());
    for (index, shares) in triangle.iter().enumerate().rev() {
        weights[index] /= shares[index];
        let weight = weights[index];
        weights[..index].iter_mut().zip(shares).for_each(|(other, share)| *other -= share * weight);
    }
    Ok(weights)
}
