from jax_baracuda._cpu import handlers as handlers
from jax_baracuda._cpu import jaxlib_version as jaxlib_version
from jax_baracuda._cpu import plan as plan
from jax_baracuda._cpu import rehearse as rehearse
from jax_baracuda._cpu import run as run
from jax_baracuda._cpu import version as version
