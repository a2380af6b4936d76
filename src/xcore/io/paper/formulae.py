"""The built-in relations and their parameters, as `Markup`."""

from xcore.io.paper.markup import Markup

_MASS, _REDSHIFT = "(log M − 10.2)", "log[(1 + z) / 2]"
FORMULAE = {
    "main sequence": f"$log L_X = a + b {_MASS} + c {_REDSHIFT}$",
    "broken main sequence": f"$log L_X = a + b {_MASS} + c {_REDSHIFT}$, with one slope $b$ on "
    "each side of $log M = 10.2$",
    "quiescent sequence": f"$log L_X = a + {_MASS} + b {_REDSHIFT}$",
    "Model 1": "$log L_X = A + log SFR$",
    "Model 2": "$log L_X = A + B log SFR$",
    "Model 3": "$log L_X = A + log SFR + C log(1 + z)$",
    "Model 4": "$log L_X = A + B log SFR + C log(1 + z)$",
    "Model 5": "$L_X = α (1 + z)^γ M + β (1 + z)^δ SFR^θ$",
    "star-forming main sequence": "$log SFR = s_0 + s_M log M + s_z log(1 + z)$",
    "LADE": "$φ = K / (x^{γ_1} + x^{γ_2})$, where $x = (u^{p_1} + u^{p_2}) L_X / L_0$, "
    "$u = (1 + z_c) / (1 + z)$ and $log K = log K_0 + d (1 + z)$",
    "LDDE": "$φ = K_0 e(L_X, z) / (x^{γ_1} + x^{γ_2})$, where $x = L_X / L_0$ and the evolution "
    "$e$ is that of Ueda et al. (2014)",
    "broken power law": "$P = A e(z) / (x^{γ_1} + x^{γ_2}) / [1 + (λ_turn / λ)^2]$, where "
    "$x = λ / λ_break$, and $e$ grows from 1 as $(1 + z)^{p_1}$ up to $z_c$ and as "
    "$(1 + z)^{p_2}$ beyond",
}
_SYMBOLS = {name: name for name in (*"abcdABC", "b_low", "b_high", "z_c")}
_SYMBOLS |= {"alpha": "α", "beta": "β", "gamma": "γ", "delta": "δ", "theta": "θ"}
_SYMBOLS |= {"log_alpha": "log α", "log_beta": "log β", "gamma1": "γ_1", "gamma2": "γ_2"}
_SYMBOLS |= {"intercept": "s_0", "slope": "s_M", "evolution": "s_z", "p1": "p_1", "p2": "p_2"}
_SYMBOLS |= {"log_k": "log K_0", "log_l0": "log L_0", "log_la": "log L_a", "log_a": "log A"}
_SYMBOLS |= {"log_break": "log λ_break", "log_turnover": "log λ_turn"}


def symbol(parameter: str) -> str:
    """Its name, if it has none."""
    return Markup(f"${_SYMBOLS[parameter]}$") if parameter in _SYMBOLS else str(parameter)
